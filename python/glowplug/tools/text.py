"""Printing to a terminal."""

import sys
from collections.abc import Sequence


def one_line(text: str) -> str:
    """Control characters, which a model's names may hold, become spaces."""
    return "".join(letter if letter.isprintable() else " " for letter in text).strip()


def progress(text: str) -> None:
    print(one_line(text), file=sys.stderr, flush=True)


def print_table(rows: Sequence[Sequence[str]], left_columns: int) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = [one_line(cell).rjust(width) for cell, width in zip(row, widths, strict=True)]
        cells[:left_columns] = [cell.strip().ljust(len(cell)) for cell in cells[:left_columns]]
        print("  ".join(cells).rstrip())
