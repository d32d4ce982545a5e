"""Times Glowplug, or ONNX Runtime, through the interface that they share.

Like torch_peer.measure, each generator yields the seconds to its first result, and then one Round for every step.
"""

import os
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from bench.cases import Arrays, Case

_ROUND_SECONDS = 0.3
_LEAST_CALLS = 3


@dataclass(frozen=True)
class Round:
    runner: str
    error: float
    wall_ms: float | None = None  # of session.run with NumPy arrays
    device_ms: float | None = None


def glowplug(case: Case, device: str, options: dict[str, str]) -> Iterator[float | Round]:
    os.environ["CUDA_CACHE_DISABLE"] = "1"  # NVRTC and the driver keep compiled code there
    from glowplug import InferenceSession

    provider = "GlowplugExecutionProvider" if device == "gpu" else "CPUExecutionProvider"
    providers = [(provider, {"precision": case.precision, "cache": "false"} | options)]
    return _measure("glowplug", case, lambda: InferenceSession(case.export.path, None, providers), device == "gpu")


def onnxruntime(case: Case, threads: int) -> Iterator[float | Round]:
    from onnxruntime import InferenceSession, SessionOptions

    options = SessionOptions()
    options.intra_op_num_threads = threads
    return _measure("ort", case, lambda: InferenceSession(case.export.path, options, ["CPUExecutionProvider"]), False)


def _measure(runner: str, case: Case, load: Callable[[], Any], on_gpu: bool) -> Iterator[float | Round]:
    inputs = case.inputs()
    start = time.perf_counter()
    session = load()
    first_outputs = session.run(None, inputs)
    yield time.perf_counter() - start
    first_error = case.error(first_outputs)
    while True:
        wall_ms = median_ms(session, inputs)
        device_ms = session.measure_engine(inputs) * 1e3 if on_gpu else None
        # Steady calls replay a graph where the first launched directly, so both are checked.
        yield Round(runner, max(first_error, case.error(session.run(None, inputs))), wall_ms, device_ms)


def median_ms(session: Any, inputs: Arrays) -> float:
    session.run(None, inputs)
    times: list[float] = []
    deadline = time.perf_counter() + _ROUND_SECONDS
    while len(times) < _LEAST_CALLS or time.perf_counter() < deadline:
        start = time.perf_counter()
        session.run(None, inputs)
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3
