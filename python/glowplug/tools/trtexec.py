"""The runner for TensorRT's trtexec. An engine is built for one shape, so only the first data set is checked."""

import json
import math
import os
import re
import resource
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from glowplug.tools.job import Job, Round
from glowplug.tools.sessions import Kernels, check
from glowplug.tools.validation import Values

_PRECISION_FLAGS = {"fp32": ["--noTF32"], "tf32": [], "fp16": ["--fp16"], "bf16": ["--bf16"]}
_ONE_CALL = ("--warmUp=0", "--duration=0", "--iterations=1")
_LOAD = "--loadEngine=engine"


def version() -> str:
    printed = subprocess.run(
        ["trtexec", "--help"], capture_output=True, text=True, errors="replace", check=False
    ).stdout
    return found[1] if (found := re.search(r"\[TensorRT v(\d+)\]", printed)) else "unknown"


def measure(job: Job) -> Iterator[float | Round]:
    timed = job.data_sets[0]
    os.chdir(str(job.cache))  # trtexec splits its lists at commas and colons, which a path may hold
    for index, array in enumerate(timed.inputs.values()):
        array.tofile(f"input{index}")
    build = [f"--onnx={job.model}", "--saveEngine=engine", *_PRECISION_FLAGS[job.configuration.precision]]
    yield _trtexec(job, *build, *_ONE_CALL)
    _trtexec(job, _LOAD, *_ONE_CALL, "--exportOutput=outputs.json")
    error, complaint = check(job, timed, _read_outputs(timed.expected))
    while True:
        _trtexec(job, _LOAD, "--useCudaGraph", f"--duration={math.ceil(job.round_seconds)}", "--exportTimes=times.json")
        calls = json.loads(Path("times.json").read_bytes())
        device_ms = statistics.median(call["computeMs"] for call in calls)
        host_mib = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
        yield Round("trtexec", error, complaint, [call["latencyMs"] for call in calls], device_ms, host_mib)


def inspect(job: Job) -> Iterator[float | tuple[Kernels, dict[str, Any]]]:
    os.chdir(str(job.cache))
    yield _trtexec(job, _LOAD, *_ONE_CALL)
    yield [], {"tensorrt": {"nodes": 1.0, "time": 1.0}}


def _trtexec(job: Job, *flags: str) -> float:
    """Gives the seconds that it took."""
    inputs = job.data_sets[0].inputs
    lists = {
        "--shapes": [f"'{name}':{'x'.join(map(str, inputs[name].shape))}" for name in job.dynamic_inputs],
        "--loadInputs": [f"'{name}':input{index}" for index, name in enumerate(inputs)],
    }
    command = ["trtexec", f"--device={job.options.get('device_id', 0)}", *flags]
    command += [f"{flag}={','.join(entries)}" for flag, entries in lists.items() if entries]
    start = time.perf_counter()
    ended = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace", check=False
    )
    if ended.returncode != 0:
        cause = re.search(r"\[E\] (.*)", ended.stdout)
        raise RuntimeError(
            f"trtexec ended with status {ended.returncode}: {cause[1] if cause else ended.stdout[-200:]}"
        )
    return time.perf_counter() - start


def _read_outputs(expected: Values) -> Values:
    # trtexec prints nan and inf as C does.
    text = re.sub(
        r"(?<= )(?:-?(nan)|(-?)inf)(?=[, ])",
        lambda m: "NaN" if m[1] else f"{m[2]}Infinity",
        Path("outputs.json").read_text(),
    )
    outputs = {}
    for output in json.loads(text):
        if (name := output["name"]) in expected:
            shape = [int(size) for size in re.findall(r"\d+", output["dimensions"])]
            outputs[name] = np.array(output["values"], expected[name].dtype).reshape(shape)
    return outputs
