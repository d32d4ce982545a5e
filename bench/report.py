"""The results, as a table and as JSON."""

import json
import math
import statistics
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from bench.cases import MODELS, TOLERANCES, Case
from glowplug.tools.contender import Contender
from glowplug.tools.job import Round
from glowplug.tools.text import print_table


@dataclass(frozen=True)
class PeerRound(Round):
    copies_ms: float = 0
    needed_mib: float = 0


@dataclass(frozen=True)
class Costs:
    """What Glowplug takes on the GPU besides the kernels' time."""

    overhead_us: float  # of run(), over the device time and the copies
    device_mib: float  # beyond CUDA's context
    peer_mib: float  # weights and peak activations

    @staticmethod
    def of(ours: "Side | None", peer: Contender | None, device_mib: float) -> "Costs | None":
        last = peer.rounds[-1] if peer and peer.rounds else None
        if not (ours and ours.wall_ms and isinstance(last, PeerRound)):
            return None
        return Costs((ours.wall_ms - ours.ms - last.copies_ms) * 1e3, device_mib, last.needed_mib)


@dataclass(frozen=True)
class Side:
    """One runner's figures for one case."""

    runner: str
    ms: float  # what the ratio compares: device time on the GPU, wall time on the CPU
    wall_ms: float | None
    first_result_s: float
    error: float

    @staticmethod
    def of(contender: Contender) -> "Side | None":
        first_result_s, rounds = contender.first_result_s, contender.rounds
        if contender.crash or not first_result_s:
            return None
        times = [each.device_ms or each.wall_ms or math.nan for each in rounds]
        walls = [each.wall_ms for each in rounds if each.wall_ms]
        wall_ms = statistics.median(walls) if walls else None
        error = max(each.error for each in rounds)
        return Side(rounds[-1].runner, statistics.median(times), wall_ms, first_result_s, error)


@dataclass(frozen=True)
class Result:
    case: Case
    ours: Side | None
    peer: Side | None
    crashes: list[str]
    costs: Costs | None = None

    @property
    def failures(self) -> list[str]:
        limit = TOLERANCES[self.case.precision]
        wrong = [side for side in (self.ours, self.peer) if side and not side.error < limit]
        return self.crashes + [f"{side.runner}'s error is {side.error:.1e}, over {limit:.0e}" for side in wrong]

    @property
    def ratio(self) -> float | None:
        """A wrong answer has no speed."""
        return self.peer.ms / self.ours.ms if self.ours and self.peer and not self.failures else None

    @property
    def label(self) -> dict[str, Any]:
        export = self.case.export
        return {
            "model": export.name,
            "weights": "file" if isinstance(export.weights, Path) else export.weights,
            "exporter": export.exporter,
            "precision": self.case.precision,
            "batch": self.case.batch,
        }


def geometric_means(results: list[Result]) -> dict[str, float]:
    """Only for groups in which every case has a ratio."""
    groups: dict[str, list[float | None]] = defaultdict(list)
    for result in results:
        case = result.case
        batch = "large batch" if case.batch == MODELS[case.export.name].large_batch else f"batch {case.batch}"
        groups[f"{case.precision}, {batch}"].append(result.ratio)
    return {name: statistics.geometric_mean(filter(None, ratios)) for name, ratios in groups.items() if all(ratios)}


def print_results(machine: dict[str, Any], results: list[Result]) -> None:
    rows = [[*results[0].label, "ms", "run() ms", "first s", "error", "peer", "ms", "first s", "error", "ratio"]]
    has_costs = any(result.costs for result in results)
    rows[0] += ["overhead us", "MiB", "peer MiB"] * has_costs
    for result in results:
        ours = _cells(result.ours, ms=".4f", wall_ms=".4f", first_result_s=".2f", error=".1e")
        peer = _cells(result.peer, runner="", ms=".4f", first_result_s=".2f", error=".1e")
        ratio = f"{result.ratio:.2f}x" if result.ratio else "FAILED" if result.failures else "-"
        costs = _cells(result.costs, overhead_us=".0f", device_mib=".0f", peer_mib=".0f") * has_costs
        rows.append([*map(str, result.label.values()), *ours, *peer, ratio, *costs])
    print(", ".join(f"{key} {value}" for key, value in machine.items()))
    print_table(rows, left_columns=0)
    for group, mean in geometric_means(results).items():
        print(f"geometric mean, {group}: {mean:.2f}x")
    for result in results:
        for failure in result.failures:
            print("FAILED", *result.label.values(), "-", failure)


def _cells(side: Side | Costs | None, **formats: str) -> list[str]:
    return [format(getattr(side, field), spec) if side else "-" for field, spec in formats.items()]


def write_json(path: Path, machine: dict[str, Any], results: list[Result]) -> None:
    cases = [
        result.label
        | {"glowplug": _side_json(result.ours), "peer": _side_json(result.peer)}
        | (asdict(result.costs) if result.costs else {})
        | {"ratio": result.ratio, "failures": result.failures}
        for result in results
    ]
    path.write_text(json.dumps(machine | {"cases": cases, "geometric_means": geometric_means(results)}, indent=2))


def _side_json(side: Side | None) -> dict[str, Any] | None:
    return asdict(side) | {"error": side.error if math.isfinite(side.error) else None} if side else None
