"""The trace that SessionOptions.enable_profiling asks for, in Chrome's format."""

import json
import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from glowplug import _core

_MOST_EVENTS = 1_000_000


class Profiler:
    def __init__(self, prefix: str) -> None:
        self.start_ns = time.time_ns()
        self._start = time.perf_counter()
        self._prefix = os.path.abspath(f"{prefix}_{time.strftime('%Y-%m-%d_%H-%M-%S')}_")
        self._events: list[dict[str, Any]] = []
        self._kernels: list[_core.KernelTiming] | None = None

    @contextmanager
    def span(self, name: str) -> Iterator[None]:
        start = self._now()
        yield
        if len(self._events) < _MOST_EVENTS:
            self._events.append(_event("Session", name, start, self._now() - start, {}))

    @contextmanager
    def run(self, measure: Callable[[], list[_core.EngineTiming]]) -> Iterator[None]:
        """Kernels overlap and replay as a graph, so they are timed apart from the runs: once, after the first."""
        with self.span("model_run"):
            yield
        if self._kernels is None:
            with self.span("kernel_measurement"):
                self._kernels = [kernel for engine in measure() for kernel in engine.kernels]

    def save(self) -> str:
        """Gives the new file's path. The kernels follow the last run."""
        events, start = list(self._events), self._now()
        for kernel in self._kernels or ():
            details = {"op_name": "+".join(op for op, _ in kernel.nodes), "nodes": [name for _, name in kernel.nodes]}
            events.append(_event("Node", f"{kernel.summary}_kernel_time", start, kernel.microseconds, details))
            start += kernel.microseconds
        folder, prefix = os.path.split(self._prefix)
        with tempfile.NamedTemporaryFile("w", dir=folder, prefix=prefix, suffix=".json", delete=False) as file:
            json.dump(events, file)
        return file.name

    def _now(self) -> float:
        return (time.perf_counter() - self._start) * 1e6


def _event(category: str, name: str, start: float, duration: float, details: dict[str, Any]) -> dict[str, Any]:
    where = {"pid": os.getpid(), "tid": threading.get_native_id()}
    return {"cat": category, "name": name, "ph": "X", "ts": start, "dur": duration, **where, "args": details}
