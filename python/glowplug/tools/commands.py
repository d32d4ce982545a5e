"""The command line of `suite`, `history`, `report` and `stress`."""

import argparse
import math
import os
import sys
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import NoReturn, TypeVar

from glowplug.errors import Error
from glowplug.tools.export import export
from glowplug.tools.history import History
from glowplug.tools.report import write_report
from glowplug.tools.stress import Stress
from glowplug.tools.suite import Suite
from glowplug.tools.text import one_line, print_table, progress
from glowplug.tools.validation import TOLERANCES

Number = TypeVar("Number", int, float)

_FAILURE, _BAD_USAGE, _INTERRUPTED = 1, 2, 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(_BAD_USAGE, f"glowplug: {one_line(message)} (see --help)\n")


def at_least(least: Number) -> Callable[[str], Number]:
    def number(text: str) -> Number:
        if not least <= (value := type(least)(text)) < math.inf:
            raise argparse.ArgumentTypeError(f"expected a number of at least {least:g}, got {text!r}")
        return value

    return number


def pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected two parts joined by '=', got {text!r}")
    return key.strip(), value.strip()


def option(text: str) -> tuple[str, str]:
    key, value = pair(text)
    if key in ("device", "precision"):
        raise argparse.ArgumentTypeError(f"the {key} has a flag of its own")
    return key, value


def _size_range(text: str) -> tuple[str, tuple[int, int]]:
    axis, _, sizes = text.rpartition("=")
    ends = [end.strip() for end in sizes.split("..", 1)]
    if not axis or not all(end.isdecimal() for end in ends) or int(ends[0]) > int(ends[-1]):
        raise argparse.ArgumentTypeError(f"expected a range such as batch=1..8, got {text!r}")
    return axis.strip(), (int(ends[0]), int(ends[-1]))


def _add_history_flag(parser: argparse.ArgumentParser) -> None:
    default = Path("glowplug-history.db")
    parser.add_argument("--history", type=Path, default=default, metavar="FILE", help=f"default: {default}")


def _add_option_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--option", action="append", type=option, default=[], metavar="KEY=VALUE", help="for Glowplug")


def _add_suite(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("list", type=Path, metavar="LIST", help="a model_list.json, or a folder of models")
    add("-e", "--configurations", type=_names, default=["*"], metavar="NAME,...", help="such as cpu,gpu-fp16,ort-*")
    _add_history_flag(parser)
    add("--baseline", metavar="RUN", help="fail only on what is worse than in this run: an ID, commit, branch or last")
    add("--threads", type=at_least(1), help="on the CPU; default: all cores")
    _add_option_flag(parser)
    add("--rounds", type=at_least(1), default=7, help="turns that each configuration takes; default: 7")
    add("--round-seconds", type=at_least(0.0), default=0.3, metavar="SECONDS", help="default: 0.3")
    add("--timeout", type=at_least(0.001), default=900, metavar="SECONDS", help="for each load or round; default: 900")
    add("--restart", action="store_true", help="do not resume a run that was cut short")
    for flag in ("--commit", "--branch", "--build-url"):
        add(flag, help="to store with the run")
    parser.set_defaults(execute=lambda arguments: Suite(arguments).execute())


def _names(text: str) -> list[str]:
    if not (names := text.replace(",", " ").split()):
        raise argparse.ArgumentTypeError("expected at least one name")
    return names


def _add_history(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="list|merge|export")
    listing = actions.add_parser("list", help="show the runs")
    merging = actions.add_parser("merge", help="add the runs of other histories")
    merging.add_argument("others", type=Path, nargs="+", metavar="FILE")
    exporting = actions.add_parser("export", help="write every result")
    exporting.add_argument("-o", "--output", type=Path, required=True, metavar="OUT.csv|OUT.json")
    _add_history_action(listing, lambda history, _: _list_runs(history))
    _add_history_action(merging, _merge, create=True)
    _add_history_action(exporting, lambda history, arguments: export(history, arguments.output))


def _add_report(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, default=Path("report.html"), metavar="OUT.html")
    _add_history_action(parser, lambda history, arguments: write_report(history, arguments.output))


def _add_history_action(
    parser: argparse.ArgumentParser, action: Callable[[History, argparse.Namespace], None], create: bool = False
) -> None:
    def execute(arguments: argparse.Namespace) -> int:
        with closing(History(arguments.history, create)) as history:
            if "output" in arguments and arguments.output.exists() and arguments.output.samefile(history.path):
                parser.error(f"{arguments.output} is the history itself")
            action(history, arguments)
        return 0

    _add_history_flag(parser)
    parser.set_defaults(execute=execute)


def _list_runs(history: History) -> None:
    rows = [["run", "started", "machine", "commit", "branch", "state", "passed", "failed"]]
    for run in history.runs():
        failed = [bool(result.failure) for result in history.results(run, with_kernels=False)]
        origin = (run.git_commit or "-")[:12], run.branch or "-"
        state = "finished" if run.finished else "cut short"
        rows.append(
            [run.id, run.started[:16], run.machine_kind, *origin, state, str(failed.count(False)), str(sum(failed))]
        )
    print_table(rows, left_columns=6)


def _merge(history: History, arguments: argparse.Namespace) -> None:
    for path in arguments.others:
        with closing(History(path)) as other:
            print(f"{path}: {history.merge(other)} new runs")


def _add_stress(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL")
    add("--device", choices=["auto", "gpu", "cpu"], default="auto")
    add("--precision", choices=TOLERANCES, default="fp32")
    _add_option_flag(parser)
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--seconds", type=at_least(0.0), default=60, help="how long to run; default: 60")
    length.add_argument("--calls", type=at_least(1), help="make exactly this many calls, over all threads")
    add("--threads", type=at_least(1), default=8, help="that call one session; default: 8")
    add(
        "--loads", type=at_least(0), default=100, help="the most sessions to load, run and drop meanwhile; default: 100"
    )
    add("--size", action="append", type=_size_range, default=[], metavar="AXIS=MIN..MAX", help="default: 1..16")
    add("--samples", type=at_least(1), default=100, help="sets of random sizes and inputs to draw from; default: 100")
    add("--seed", type=int, default=0)
    add("--tolerance", type=at_least(0.0), help="default: that of the precision")
    add("--max-drift", type=at_least(0.0), default=4, metavar="MIB", help="default: 4")
    parser.set_defaults(execute=lambda arguments: Stress(arguments).execute())


def main(command: str, words: list[str]) -> int:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # the peer would otherwise report to its makers
    parser = _Parser(prog=f"glowplug {command}")
    {"suite": _add_suite, "history": _add_history, "report": _add_report, "stress": _add_stress}[command](parser)
    arguments = parser.parse_args(words)
    try:
        status: int = arguments.execute(arguments)
    except (Error, OSError, UnicodeError) as error:
        sys.stdout.flush()
        progress(f"glowplug: {error}")
        return _FAILURE
    except KeyboardInterrupt:
        progress("glowplug: interrupted" + ("; the same command resumes" if command == "suite" else ""))
        return _INTERRUPTED
    return status
