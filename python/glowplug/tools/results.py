"""What the history keeps: runs, and a result for each model and configuration."""

import math
import statistics
import uuid
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Any

import numpy as np

from glowplug.tools.configurations import Configuration
from glowplug.tools.contender import Contender


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="milliseconds")


@dataclass
class Run:
    machine_kind: str  # times are compared only within one kind
    machine: dict[str, Any] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    git_commit: str | None = None
    branch: str | None = None
    build_url: str | None = None
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])
    started: str = field(default_factory=now)
    finished: str | None = None


@dataclass
class Result:
    model: str
    model_group: str
    configuration: str
    runtime: str
    device: str
    precision: str
    failure: str | None = None
    inputs: str | None = None
    reference: str | None = None
    error: float | None = None
    tolerance: float | None = None
    mean_ms: float | None = None
    p50_ms: float | None = None
    p90_ms: float | None = None
    p95_ms: float | None = None
    p99_ms: float | None = None
    device_ms: float | None = None
    calls_per_second: float | None = None
    cold_load_s: float | None = None
    warm_load_s: float | None = None
    host_mib: float | None = None
    device_mib: float | None = None
    rounds: dict[str, list[float]] = field(default_factory=dict)  # what a baseline compares, for each round
    providers: dict[str, Any] = field(default_factory=dict)
    kernels: list[dict[str, Any]] = field(default_factory=list)

    @staticmethod
    def of(model: str, group: str, configuration: Configuration, **known: Any) -> "Result":
        how = configuration.name, configuration.runtime, configuration.device, configuration.precision
        return Result(model, group, *how, **known)

    @property
    def case(self) -> tuple[str, str]:
        return self.model, self.configuration

    def record(self, contender: Contender, tolerance: float) -> None:
        """A wrong answer has no speed."""
        self.failure, self.cold_load_s, rounds = contender.crash, contender.first_result_s, contender.rounds
        if self.failure:
            return
        worst = max(rounds, key=lambda each: each.error)
        self.error, self.tolerance = worst.error if math.isfinite(worst.error) else None, tolerance
        if not worst.error <= tolerance:
            self.failure = f"wrong answer: {worst.complaint or f'{worst.error:.1e}'} (the tolerance is {tolerance:g})"
            return
        self.host_mib = rounds[-1].host_mib
        if on_device := [each.device_ms for each in rounds if each.device_ms]:
            self.rounds["device_ms"], self.device_ms = on_device, statistics.median(on_device)
        if calls := [ms for each in rounds for ms in each.calls_ms]:
            # Other programs only ever add time, so the fast calls vary far less than the median does.
            self.rounds["p1_ms"] = [float(np.percentile(each.calls_ms, 1)) for each in rounds]
            self.p50_ms, self.p90_ms, self.p95_ms, self.p99_ms = np.percentile(calls, [50, 90, 95, 99]).tolist()
            self.mean_ms = statistics.fmean(calls)
            self.calls_per_second = 1e3 / self.mean_ms


def speed_ups(results: list[Result]) -> list[dict[str, Any]]:
    """Of Glowplug over each peer on the same device in the same precision, by device time where both have one."""
    found = []
    for ours in results:
        for peer in results:
            is_pair = (ours.model, ours.device, ours.precision) == (peer.model, peer.device, peer.precision)
            if is_pair and ours.runtime == "glowplug" != peer.runtime and not ours.failure and not peer.failure:
                figure = "device_ms" if ours.device_ms and peer.device_ms else "p50_ms"
                if getattr(ours, figure) and getattr(peer, figure):
                    ratio = getattr(peer, figure) / getattr(ours, figure)
                    found.append(
                        {"model": ours.model, "ours": ours.configuration, "peer": peer.configuration, "ratio": ratio}
                    )
    return found
