"""The runner for Glowplug and for ONNX Runtime, through the interface that they share."""

import json
import os
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import glowplug
from glowplug.tools import memory
from glowplug.tools.data import DataSet
from glowplug.tools.job import Job, Round
from glowplug.tools.validation import Values, worst_output

_LEAST_CALLS = 3
_PROFILED_CALLS = 5

Kernels = list[dict[str, Any]]


def open_glowplug(model: Path, options: Mapping[str, str]) -> glowplug.InferenceSession:
    settings = glowplug.SessionOptions()
    for key, value in options.items():
        settings.add_session_config_entry(f"glowplug.{key}", value)
    return glowplug.InferenceSession(model, settings)


def open_session(job: Job, profiles: bool = False) -> Any:
    configuration = job.configuration
    if configuration.runtime == "ort":
        return _open_onnxruntime(job, profiles)
    cache = {"cache_dir": str(job.cache)} if job.cache else {"cache": "false"}
    own = {"device": configuration.device, "precision": configuration.precision, "threads": str(job.threads)}
    return open_glowplug(job.model, own | cache | job.options)


def _open_onnxruntime(job: Job, profiles: bool) -> Any:
    import onnxruntime

    provider, precision = job.configuration.provider, job.configuration.precision
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job.threads
    options.enable_profiling, options.profile_file_prefix = profiles, f"{job.cache}/profile"
    card = {"device_id": job.options.get("device_id", "0")}
    cuda = ("CUDAExecutionProvider", card | {"use_tf32": str(int(precision != "fp32"))})
    tensorrt = card | {"trt_fp16_enable": str(precision == "fp16")}
    tensorrt |= {"trt_engine_cache_enable": "True", "trt_engine_cache_path": str(job.cache)}
    on_gpu = {cuda[0]: [cuda], "TensorrtExecutionProvider": [(provider, tensorrt), cuda]}
    session = onnxruntime.InferenceSession(job.model, options, on_gpu.get(provider, [provider]))
    if provider not in session.get_providers():
        raise RuntimeError(f"ONNX Runtime could not start {provider}, and would have run on the CPU")
    session.disable_fallback()
    return session


def _first_result(job: Job) -> tuple[Any, Values, float]:
    os.environ["CUDA_CACHE_DISABLE"] = "1"  # NVRTC and the driver keep compiled code there
    if job.configuration.runtime == "ort":
        if job.configuration.precision == "fp32":
            os.environ["NVIDIA_TF32_OVERRIDE"] = "0"  # the TensorRT provider has no option for it
        import onnxruntime  # noqa: F401 (before the clock starts)
    start = time.perf_counter()
    session = open_session(job)
    outputs = run_named(session, job.data_sets[0].inputs)
    return session, outputs, time.perf_counter() - start


def run_named(session: Any, inputs: Values) -> Values:
    return dict(zip((port.name for port in session.get_outputs()), session.run(None, inputs), strict=True))


def check(job: Job, data: DataSet, outputs: Values) -> tuple[float, str]:
    error, complaint = worst_output(outputs, data.expected, job.detections)
    return error, f"{data.label}: {complaint}" if data.label else complaint


def measure(job: Job) -> Iterator[float | Round]:
    timed, *others = job.data_sets
    session, outputs, seconds = _first_result(job)
    yield seconds
    first = max([check(job, timed, outputs), *(check(job, data, run_named(session, data.inputs)) for data in others)])
    is_ours = job.configuration.runtime == "glowplug"
    if is_ours:
        session.warm_up(timed.inputs)
    times_engine = is_ours and job.configuration.device == "gpu"
    while True:
        calls_ms = time_calls(lambda: session.run(None, timed.inputs), job.round_seconds)
        device_ms = session.measure_engine(timed.inputs) * 1e3 if times_engine else None
        host_mib = memory.host_mib("VmHWM")
        # Steady calls replay a graph where the first launched directly, so both are checked.
        error, complaint = max(first, check(job, timed, run_named(session, timed.inputs)))
        yield Round(job.configuration.runtime, error, complaint, calls_ms, device_ms, host_mib)


def time_calls(
    run: Callable[[], object], seconds: float = 0.3, clock: Callable[[], float] = time.perf_counter
) -> list[float]:
    """In milliseconds, after one untimed call."""
    run()
    times: list[float] = []
    deadline = clock() + seconds
    while len(times) < _LEAST_CALLS or clock() < deadline:
        start = clock()
        run()
        times.append((clock() - start) * 1e3)
    return times


def inspect(job: Job) -> Iterator[float | tuple[Kernels, dict[str, Any]]]:
    session, _, seconds = _first_result(job)
    yield seconds
    inputs = job.data_sets[0].inputs
    if job.configuration.runtime == "ort":
        del session
        kernels = _kernels_of_onnxruntime(open_session(job, profiles=True), inputs)
        yield kernels, _shares([kernel["provider"] for kernel in kernels], kernels)
    else:
        node_devices, engine_devices = session._session.placement(inputs)
        kernels = [
            _kernel(kernel.summary, device, kernel.microseconds, [name for _, name in kernel.nodes])
            for engine, device in zip(session._session.profile(inputs), engine_devices, strict=True)
            for kernel in engine.kernels
        ]
        yield kernels, _shares([device for device in node_devices if device != "folded"], kernels)


def _kernels_of_onnxruntime(session: Any, inputs: Values) -> Kernels:
    """As Glowplug's: each node once, with its median time."""
    for _ in range(_PROFILED_CALLS):
        session.run(None, inputs)
    times: dict[tuple[str, str, str], list[float]] = defaultdict(list)
    for event in json.loads(Path(session.end_profiling()).read_bytes(), strict=False):
        if (node := event["name"].removesuffix("_kernel_time")) != event["name"]:
            times[event["args"]["op_name"], event["args"]["provider"], node].append(event["dur"])
    return [_kernel(name, provider, statistics.median(each), [node]) for (name, provider, node), each in times.items()]


def _kernel(name: str, provider: str, microseconds: float, nodes: list[str]) -> dict[str, Any]:
    return {"name": name, "provider": provider, "microseconds": microseconds, "nodes": nodes}


def _shares(node_providers: list[str], kernels: Kernels) -> dict[str, Any]:
    def time_on(providers: list[str]) -> float:
        return float(sum(kernel["microseconds"] for kernel in kernels if kernel["provider"] in providers))

    nodes = Counter(node_providers)
    total = time_on(list(nodes)) or 1
    return {name: {"nodes": count / nodes.total(), "time": time_on([name]) / total} for name, count in nodes.items()}
