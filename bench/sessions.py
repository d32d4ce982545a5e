"""Times Glowplug, or ONNX Runtime, through the interface that they share.

Like torch_peer.measure, each generator yields the seconds to its first result, and then one Round for every step.
"""

import os
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from bench.cases import Case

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
    return _measure("glowplug", case, lambda: InferenceSession(case.model_path, None, providers), device == "gpu")


def onnxruntime(case: Case, threads: int) -> Iterator[float | Round]:
    from onnxruntime import InferenceSession, SessionOptions

    options = SessionOptions()
    options.intra_op_num_threads = threads
    return _measure("ort", case, lambda: InferenceSession(case.model_path, options, ["CPUExecutionProvider"]), False)


def _measure(runner: str, case: Case, load: Callable[[], Any], on_gpu: bool) -> Iterator[float | Round]:
    inputs = case.inputs()
    start = time.perf_counter()
    session = load()
    first_outputs = session.run(None, inputs)
    yield time.perf_counter() - start
    first_error = case.error(first_outputs)
    if on_gpu:
        session.warm_up(inputs)
    while True:
        wall_ms = median_ms(lambda: session.run(None, inputs))
        device_ms = session.measure_engine(inputs) * 1e3 if on_gpu else None
        # Steady calls replay a graph where the first launched directly, so both are checked.
        yield Round(runner, max(first_error, case.error(session.run(None, inputs))), wall_ms, device_ms)


def median_ms(
    run: Callable[[], object], clock: Callable[[], float] = time.perf_counter, seconds: float = _ROUND_SECONDS
) -> float:
    run()
    times: list[float] = []
    deadline = clock() + seconds
    while len(times) < _LEAST_CALLS or clock() < deadline:
        start = clock()
        run()
        times.append(clock() - start)
    return statistics.median(times) * 1e3
