"""What the worker of one model does."""

import statistics
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

import glowplug
from bench.cases import relative_error
from bench.zoo.models import ENTRIES, photograph
from bench.zoo.thinning import refill, thin
from glowplug.tools.sessions import time_calls

_SETTLING_SECONDS = 0.05  # lets the other side's thread pool stop spinning


@dataclass(frozen=True)
class Ready:
    first_s: float
    compiles: int
    on_cpu: int  # nodes, in a session on the GPU


@dataclass(frozen=True)
class Turn:
    error: float
    ms: dict[str, float]  # by runner


def model_file(name: str, cache: Path, thinned_folder: Path | None = None) -> Path:
    thinned = thinned_folder / f"{name}.onnx" if thinned_folder else None
    is_seeded = thinned is not None and thinned.exists()
    path = cache / f"zoo-{name}{'-refilled' * is_seeded}.onnx"
    if not path.exists():
        partial = path.with_suffix(".partial.onnx")
        if thinned and is_seeded:
            refill(thinned, partial)
        else:
            ENTRIES[name].write(partial)
        partial.rename(path)
    return path


def save_thinned(name: str, arguments: Namespace) -> None:
    # Its peer needs the same weights, and its export needs no network.
    if name != "faster-rcnn":
        thin(model_file(name, arguments.cache, arguments.thinned), arguments.save_thinned / f"{name}.onnx")


def measure(name: str, arguments: Namespace) -> Iterator[Ready | Turn]:
    path, calls = model_file(name, arguments.cache, arguments.thinned), ENTRIES[name].calls()

    def calling(session: Any) -> Callable[[], list[Any]]:
        return lambda: [output for call in calls for output in session.run(None, call)]

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = arguments.threads, 3
    peer = calling(onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"]))
    expected = peer()

    start = time.perf_counter()
    provider = "GlowplugExecutionProvider" if arguments.device == "gpu" else "CPUExecutionProvider"
    session = glowplug.InferenceSession(path, providers=[(provider, {"threads": arguments.threads})])
    runners = {"glowplug": calling(session), "ort": peer}
    error = _error(name, runners["glowplug"](), expected)
    first_s, counters = time.perf_counter() - start, session.get_counters()
    if name == "faster-rcnn" and arguments.device == "gpu":
        runners["eager"] = _eager_faster_rcnn()
    yield Ready(first_s, counters["compiles"], counters["fallbacks"])

    # With one thread the process's own time is the same figure, and a busy machine hardly moves it.
    clock = time.process_time if arguments.device == "cpu" and arguments.threads == 1 else time.perf_counter
    while True:
        times = {}
        for runner, run in runners.items():
            time.sleep(_SETTLING_SECONDS)
            times[runner] = statistics.median(time_calls(run, 0.1, clock))
        yield Turn(max(error, _error(name, runners["glowplug"](), expected)), times)


def _error(name: str, outputs: list[Any], expected: list[Any]) -> float:
    if name != "faster-rcnn":
        return relative_error(outputs, expected)
    if len(expected[0]) == 0:
        raise RuntimeError("these weights detect nothing")
    return relative_error(_by_place(*outputs), _by_place(*expected))


def _by_place(boxes: Any, labels: Any, scores: Any) -> list[Any]:
    """Detections whose scores nearly tie may come in either order."""
    order = np.lexsort((boxes @ np.array([1, 2, 3, 4]), labels))
    return [boxes[order], labels[order], scores[order]]


def _eager_faster_rcnn() -> Callable[[], list[Any]]:
    """From a NumPy array to NumPy arrays, like the sessions, in fp32 with TF32 off."""
    import torch

    from bench.zoo.exports import seeded_faster_rcnn

    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    model, image = seeded_faster_rcnn().cuda(), torch.from_numpy(photograph())

    def run() -> list[Any]:
        with torch.inference_mode():
            return [tensor.cpu().numpy() for tensor in model([image.cuda()])[0].values()]

    run()
    return run
