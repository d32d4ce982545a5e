"""`glowplug report`: the history as one HTML file that needs no network."""

import json
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from glowplug.errors import InvalidArgument
from glowplug.tools.baseline import new_failures
from glowplug.tools.history import History
from glowplug.tools.results import Result, speed_ups


def write_report(history: History, path: Path) -> None:
    try:
        from plotly.offline import get_plotlyjs
    except ImportError:
        raise InvalidArgument("the report needs Plotly: pip install plotly") from None
    runs = _describe_runs(history)
    if not runs:
        raise InvalidArgument(f"{history.path} holds no run")
    folder = files(__package__)
    page = Template(folder.joinpath("report.html").read_text("utf-8")).substitute(
        runs=json.dumps(runs).replace("<", "\\u003c"),  # so that no name can end the script element
        plotly=get_plotlyjs(),
        script=folder.joinpath("report.js").read_text("utf-8"),
    )
    path.write_text(page, "utf-8")


def _describe_runs(history: History) -> list[dict[str, Any]]:
    """Only the latest kernels of a case on each kind of machine are kept, as kernels are most of a history."""
    runs = []
    kernels: dict[tuple[str, tuple[str, str]], list[dict[str, Any]]] = {}
    latest: dict[str, dict[tuple[str, str], Result]] = {}
    for run in history.runs():
        results, before = history.results(run), latest.setdefault(run.machine_kind, {})
        new = [result.case for result in new_failures(list(before.values()), results)]
        rows = [vars(result) | {"is_new_failure": result.case in new} for result in results]
        for result in results:
            if result.kernels:
                kernels.get((run.machine_kind, result.case), []).clear()
                kernels[run.machine_kind, result.case] = result.kernels
            before[result.case] = result
        runs.append(vars(run) | {"results": rows, "speed_ups": speed_ups(results)})
    return runs
