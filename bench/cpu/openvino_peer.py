"""A runner for OpenVINO, at its best: the model gets fixed shapes, and arrays are shared and not copied."""

import os
import time
from collections.abc import Iterator

from glowplug.tools import memory
from glowplug.tools.job import Job, Round
from glowplug.tools.sessions import check, time_calls
from glowplug.tools.validation import Values


def measure(job: Job) -> Iterator[float | Round]:
    os.environ["CI"] = "true"  # OpenVINO would otherwise report to its makers
    import openvino

    [data] = job.data_sets
    start = time.perf_counter()
    core = openvino.Core()
    model = core.read_model(job.model)
    model.reshape({name: list(array.shape) for name, array in data.inputs.items()})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": job.threads,
        "INFERENCE_PRECISION_HINT": "bf16" if job.configuration.precision == "bf16" else "f32",
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()

    def run() -> Values:
        outputs = request.infer(data.inputs, share_inputs=True, share_outputs=True)
        return dict(zip(data.expected, outputs.values(), strict=True))

    run()
    yield time.perf_counter() - start
    while True:
        calls_ms = time_calls(run, job.round_seconds)
        yield Round("openvino", *check(job, data, run()), calls_ms, host_mib=memory.host_mib("VmHWM"))
