"""What a runner is given, and what it answers.

A runner's `measure` is a generator for a Worker. It yields the seconds to its first result, and then a Round at every
step. Its `inspect` yields the same seconds, and then a list of kernels and each provider's shares.
"""

import statistics
from dataclasses import dataclass, field
from pathlib import Path

from glowplug.tools.configurations import Configuration
from glowplug.tools.data import DataSet
from glowplug.tools.validation import Detections


@dataclass(frozen=True)
class Job:
    model: Path
    configuration: Configuration
    data_sets: list[DataSet]  # all are checked, and the first is timed
    threads: int
    options: dict[str, str] = field(default_factory=dict)  # for Glowplug
    cache: Path | None = None
    round_seconds: float = 0.3
    detections: Detections | None = None
    dynamic_inputs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Round:
    runner: str
    error: float
    complaint: str = ""  # what to say if the error is too large
    calls_ms: list[float] = field(default_factory=list)  # from and to host memory
    device_ms: float | None = None  # with the data already on the device
    host_mib: float | None = None

    @property
    def wall_ms(self) -> float | None:
        return statistics.median(self.calls_ms) if self.calls_ms else None
