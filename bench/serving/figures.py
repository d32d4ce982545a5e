"""The measurements. Each is a generator for a Worker, and raises if a model's answer is wrong."""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

import glowplug
from bench.cases import MODELS, TOLERANCES, Arrays, Case, make_inputs, relative_error
from glowplug.tools.sessions import time_calls
from glowplug.tools.worker import Worker

FIGURES = ("start", "shapes", "threads", "plugin", "compiled")

_GPU = "GlowplugExecutionProvider"
_CPU = "CPUExecutionProvider"
_SHAPES = 200
_LARGEST_BATCH = 8


@dataclass(frozen=True)
class Figure:
    text: str
    is_met: bool
    samples: dict[str, Any] = field(default_factory=dict)


def in_new_process(generator: str, *arguments: object) -> Any:
    worker = Worker(generator, *arguments)
    try:
        return worker.result()
    finally:
        worker.stop()


def call() -> Iterator[Figure]:
    text = '<ir_version: 10, opset_import: ["" : 21]> g (float[4] x) => (float[4] y) { y = Relu(x) }'
    model = onnx.parser.parse_model(text).SerializeToString()
    sessions = glowplug.InferenceSession(model, None, [_CPU]), onnxruntime.InferenceSession(model, None, [_CPU])
    ours, theirs = _microseconds_in_turns(sessions, {"x": np.ones(4, np.float32)})
    yield Figure(f"{ours:.2f} us, {ours / theirs:.2f} of ONNX Runtime's {theirs:.2f} us", ours <= theirs / 2)


def start(case: Case) -> Iterator[Figure]:
    cold, *warm = (in_new_process(f"{__name__}:first_result", case) for _ in range(4))
    typical = statistics.median(warm)
    yield Figure(f"{typical:.3f} s beyond the context; {cold:.2f} s cold", typical < 0.3, {"warm_s": warm})


def first_result(case: Case) -> Iterator[float]:
    inputs = case.inputs()
    glowplug.OrtValue.ortvalue_from_shape_and_type([1], np.float32, "cuda")  # creates CUDA's context
    began = time.perf_counter()
    session = _load(case)
    outputs = session.run(None, inputs)
    seconds = time.perf_counter() - began
    _check(case, case.error(outputs))
    yield seconds


def shapes(case: Case) -> Iterator[Figure]:
    model = _with_free_sides(case) if MODELS[case.export.name].picture else case.export.path
    session = _load(case, model)
    largest = make_inputs(case.export.name, _LARGEST_BATCH, 512)
    first, *unseen = _random_shapes(next(iter(largest.values())).shape)
    session.run(None, _cropped(largest, first))
    compiles = session.get_counters()["compiles"]
    extra_ms = []
    for shape in unseen:
        feed = _cropped(largest, shape)
        times = [_seconds(session.run, None, feed) for _ in range(6)]  # the third captures the graph
        extra_ms.append((times[0] - statistics.median(times[3:])) * 1e3)
    counters = session.get_counters()
    reference = onnxruntime.InferenceSession(model, None, [_CPU])
    feed = _cropped(largest, unseen[-1])
    _check(case, relative_error(session.run(None, feed), reference.run(None, feed)))
    slow = sum(extra >= 5 for extra in extra_ms)
    text = (
        f"a first call takes {statistics.median(extra_ms):.2f} ms more, at worst {max(extra_ms):.1f}; "
        f"{slow} of {len(unseen)} take 5 ms more, {counters['compiles'] - compiles} compile"
    )
    yield Figure(text, slow == 0, {"shapes": unseen, "extra_ms": extra_ms, "counters": counters})


def threads(case: Case) -> Iterator[Figure]:
    session, inputs = _load(case, gpu_tune=False), case.inputs()
    session.warm_up(inputs)

    def calls_until(deadline: float) -> tuple[int, Any]:
        calls, outputs = 1, session.run(None, inputs)
        while time.perf_counter() < deadline:
            calls, outputs = calls + 1, session.run(None, inputs)
        return calls, outputs

    def calls_per_second(count: int, seconds: float) -> float:
        with ThreadPoolExecutor(count) as pool:
            began = time.perf_counter()
            results = list(pool.map(calls_until, [began + seconds] * count))
            elapsed = time.perf_counter() - began
        _check(case, max(case.error(outputs) for _, outputs in results))
        return sum(calls for calls, _ in results) / elapsed

    calls_per_second(8, 0.2)  # gives each thread its arena and graph
    one, eight = calls_per_second(1, 0.5), calls_per_second(8, 0.5)
    yield Figure(f"8 threads make {eight:.0f} calls a second, {eight / one:.2f} times one's", eight >= 1.5 * one)


def plugin(case: Case) -> Iterator[Figure]:
    glowplug.register_with_onnxruntime()
    providers = [(_GPU, {"precision": case.precision, "gpu_tune": False})]  # both keep the same kernels
    inside = onnxruntime.InferenceSession(case.export.path, None, providers, enable_fallback=False)
    _check(case, case.error(inside.run(None, case.inputs())))
    own = _load(case, gpu_tune=False)
    own.warm_up(case.inputs())
    plugged, alone = _microseconds_in_turns((inside, own), case.inputs())
    text = f"{plugged:.0f} us inside ONNX Runtime, {alone:.0f} us alone ({plugged / alone - 1:+.0%})"
    yield Figure(text, plugged <= max(1.1 * alone, alone + 20))


def compiled(case: Case) -> Iterator[Figure]:
    def engine_ms(session: glowplug.InferenceSession) -> float:
        _check(case, case.error(session.run(None, case.inputs())))
        return session.measure_engine(case.inputs()) * 1e3

    architecture = re.findall(r"sm_\d+", _program("doctor", "--device=gpu"))[0]
    sizes = ",".join(f"{name}:{'x'.join(map(str, array.shape))}" for name, array in case.inputs().items())
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "compiled.onnx")
        flags = f"--arch={architecture}", f"--shapes={sizes}", f"--precision={case.precision}", f"--output={path}"
        _program("compile", str(case.export.path), *flags, CUDA_VISIBLE_DEVICES="")
        untuned = engine_ms(_load(case, path, gpu_nvrtc=False))
    tuned = engine_ms(_load(case, gpu_tune=True))
    text = f"{untuned:.3f} ms compiled with no GPU, {tuned:.3f} ms tuned ({untuned / tuned - 1:+.0%})"
    yield Figure(text, untuned <= 1.2 * tuned)


def _load(case: Case, model: Path | bytes | None = None, **options: object) -> glowplug.InferenceSession:
    settings = {"precision": case.precision, "strict": True} | options
    return glowplug.InferenceSession(model or case.export.path, None, [(_GPU, settings)])


def _check(case: Case, error: float) -> None:
    if not error < TOLERANCES[case.precision]:
        raise ValueError(f"the relative error is {error:.1e}")


def _seconds(action: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - began


def _microseconds_in_turns(sessions: tuple[Any, ...], inputs: Arrays) -> list[float]:
    calls = [partial(session.run, None, inputs) for session in sessions]
    rounds = [[statistics.median(time_calls(call)) * 1e3 for call in calls] for _ in range(3)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def _program(*arguments: str, **variables: str) -> str:
    command = [sys.executable, "-m", "glowplug", *arguments]
    return subprocess.run(command, env=os.environ | variables, stdout=subprocess.PIPE, text=True, check=True).stdout


def _with_free_sides(case: Case) -> bytes:
    """The export fixes a picture's size, which would leave too few shapes."""
    model = onnx.load(case.export.path)
    for axis, name in zip(model.graph.input[0].type.tensor_type.shape.dim[2:], ("height", "width"), strict=True):
        axis.dim_param = name
    return bytes(model.SerializeToString())


def _random_shapes(largest: tuple[int, ...]) -> list[tuple[int, ...]]:
    """Distinct ones, and one more than are measured: texts from 8 tokens, and pictures from 64 pixels a side."""
    least = (1, 8) if len(largest) == 2 else (1, largest[1], 64, 64)
    drawn = np.random.default_rng(0).integers(least, largest, (2 * _SHAPES, len(largest)), endpoint=True)
    return list(dict.fromkeys(map(tuple, drawn.tolist())))[: _SHAPES + 1]


def _cropped(inputs: Arrays, shape: tuple[int, ...]) -> Arrays:
    return {name: array[tuple(map(slice, shape))].copy() for name, array in inputs.items()}
