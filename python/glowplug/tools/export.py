"""The history as CSV and as JSON."""

import csv
import json
from dataclasses import fields
from pathlib import Path
from typing import Any

from glowplug.errors import InvalidArgument
from glowplug.tools.history import VERSION, History
from glowplug.tools.results import Result, Run

_FORMULA_STARTS = ("=", "+", "-", "@")


def export(history: History, path: Path) -> None:
    if path.suffix.lower() == ".json":
        runs = [vars(run) | {"results": list(map(vars, history.results(run)))} for run in history.runs()]
        path.write_text(json.dumps({"version": VERSION, "runs": runs}, indent=1))
    elif path.suffix.lower() == ".csv":
        _write_csv(history, path)
    else:
        raise InvalidArgument(f"{path}: expected a name that ends in .csv or .json")


def _write_csv(history: History, path: Path) -> None:
    columns = [column.name for column in (*fields(Run), *fields(Result)) if column.name != "kernels"]
    rows = [vars(run) | vars(result) for run in history.runs() for result in history.results(run, with_kernels=False)]
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *([_cell(row[column]) for column in columns] for row in rows)])


def _cell(value: Any) -> Any:
    """A spreadsheet would compute text that starts like a formula."""
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS):
        return f"'{value}"
    return json.dumps(value) if isinstance(value, dict) else value
