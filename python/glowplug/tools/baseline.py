"""What has got worse since an earlier run."""

from glowplug.errors import InvalidArgument
from glowplug.tools.results import Result, Run

_LEAST_NOISE = 0.1  # clocks differ from one minute to the next by more than the rounds of one process show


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
    """Says so if the best round of now is slower than the best of before, by more than the noise."""
    if before is None or after.runtime != "glowplug" or before.inputs != after.inputs:
        return None
    for figure in sorted(before.rounds.keys() & after.rounds.keys()):
        best, *others = sorted(before.rounds[figure])
        noise = max(_LEAST_NOISE, 2 * (min(others, default=best) / best - 1))
        if (now := min(after.rounds[figure])) > best * (1 + noise):
            return f"{figure} rose by {now / best - 1:.0%}, from {best:.4g} to {now:.4g}; the noise is {noise:.0%}"
    return None
