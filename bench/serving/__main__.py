"""Takes each figure in a fresh process, one at a time, and prints it beside its target."""

import argparse
import dataclasses
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench.cases import Case, Export
from bench.serving.figures import FIGURES, Figure, in_new_process
from glowplug.tools.worker import WorkerError

_MODELS = ["bert", "resnet50"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.serving", description="Times starts, shapes and threads.")
    add = parser.add_argument
    add("--figures", nargs="+", choices=["call", *FIGURES], default=["call", *FIGURES], help="only call needs no GPU")
    add("--models", nargs="+", choices=_MODELS, default=_MODELS)
    add("--precision", choices=["fp32", "fp16"], default="fp16", help="default: fp16")
    add("--cache", type=Path, default=Path("build/bench"), help="folder for the exports; default: build/bench")
    add("--json", type=argparse.FileType("w"), metavar="FILE", help="also write the results here, one to a line")
    return parser.parse_args()


def jobs(arguments: argparse.Namespace) -> Iterator[tuple[str, str, list[Case]]]:
    """Each one's figure, model and arguments."""
    if "call" in arguments.figures:
        yield "call", "one node", []
    for model in arguments.models:
        for figure in filter(arguments.figures.__contains__, FIGURES):
            case = Case(Export.cached_in(arguments.cache, model, "seeded", "script"), 1, 128, arguments.precision)
            if not case.reference_path.exists():
                arguments.cache.mkdir(parents=True, exist_ok=True)
                in_new_process("bench.export:prepare", [case], len(os.sched_getaffinity(0)))
            yield figure, model, [case]


def report(arguments: argparse.Namespace) -> bool:
    """Whether every run gave right answers."""
    all_right = True
    for name, model, cases in jobs(arguments):
        try:
            figure = in_new_process(f"bench.serving.figures:{name}", *cases)
        except WorkerError as error:
            figure = Figure(f"failed: {error}", is_met=False)
            all_right = False
        print(f"{model:9} {name:9} {'met' if figure.is_met else 'MISSED':7} {figure.text}", flush=True)
        if arguments.json:
            row = {"model": model, "figure": name} | dataclasses.asdict(figure)
            print(json.dumps(row), file=arguments.json, flush=True)
    return all_right


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as kernels:
        os.environ["GLOWPLUG_CACHE_DIR"] = kernels
        sys.exit(0 if report(parse_arguments()) else 1)
