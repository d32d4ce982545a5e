"""What has got worse since an earlier run."""

import statistics

from glowplug.errors import InvalidArgument
from glowplug.tools.results import Result, Run

_LEAST_NOISE = 0.08  # processes differ by more than the rounds of one process show
_DEVIATIONS = 3
_MAD_TO_DEVIATION = 1.4826


def find_baseline(runs: list[Run], name: str, machine_kind: str) -> Run | None:
    """The latest finished run with that ID, commit or branch, on this kind of machine if there is one."""
    finished = [run for run in runs if run.finished]
    if name == "last":
        return next((run for run in reversed(finished) if run.machine_kind == machine_kind), None)
    named = [run for run in finished if name == run.branch] or [
        run
        for run in finished
        if len(name) >= 4 and any(key.startswith(name) for key in (run.id, run.git_commit or ""))
    ]
    if not named:
        raise InvalidArgument(f"no finished run has the ID, commit or branch '{name}'; see glowplug history list")
    return ([run for run in named if run.machine_kind == machine_kind] or named)[-1]


def new_failures(before: list[Result], after: list[Result]) -> list[Result]:
    known = {result.case for result in before if result.failure}
    return [result for result in after if result.failure and result.case not in known]


def slowdown(before: Result | None, after: Result) -> str | None:
    """Says so if even the fastest round of now is slower than the usual one of before, by more than the noise."""
    if before is None or after.runtime != "glowplug" or before.inputs != after.inputs:
        return None
    for figure in sorted(before.rounds.keys() & after.rounds.keys()):
        usual, fastest = statistics.median(before.rounds[figure]), min(after.rounds[figure])
        noise = _noise(before.rounds[figure])
        if fastest > usual * (1 + noise):
            change = f"from {usual:.4g} to {statistics.median(after.rounds[figure]):.4g}"
            return (
                f"{figure} rose {change}, and by {fastest / usual - 1:.0%} in its best round; the noise is {noise:.0%}"
            )
    return None


def _noise(times: list[float]) -> float:
    usual = statistics.median(times)
    deviation = _MAD_TO_DEVIATION * statistics.median(abs(time - usual) for time in times)
    return max(_LEAST_NOISE, _DEVIATIONS * deviation / usual)
