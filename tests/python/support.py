import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import glowplug

ROOT = Path(__file__).parents[2]
GPU, CPU = "GlowplugExecutionProvider", "CPUExecutionProvider"
PROVIDERS = {"gpu": GPU, "cpu": CPU}
HAS_GPU = GPU in glowplug.get_available_providers()
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="no GPU")
without_gpu = pytest.mark.skipif(HAS_GPU, reason="needs a machine with no GPU")

ONNX_CASES = Path(onnx.__file__).parent / "backend" / "test" / "data"
ONNX_KNOWN_FAILURES = Path(__file__).with_name("onnx_known_failures.txt")
needs_onnx_cases = pytest.mark.skipif(not onnx.__version__.startswith("1.22."), reason="needs the cases of onnx 1.22")

HEADER = '<ir_version: 10, opset_import: ["" : 21]>\n'
SUBTRACT = "g (float[n,3] a, float[n,3] b) => (float[n,3] difference) { difference = Sub(a, b) }"
LOOK_UP = """g (int64[batch,tokens] ids) => (float[batch,tokens] found) <float[3] table = {10, 20, 30}> {
    [lookup] found = Gather(table, ids)
}"""
UNKNOWN_OPERATOR = "g (float[1] x) => (float[1] y) { [mystery] y = Frobnicate(x) }"
SPLIT_SEQUENCE = "g (float[n] x) => (seq(float[1]) parts) { parts = SplitToSequence(x) }"


def identity(element_type, shape):
    return f"g ({element_type}{shape} x) => ({element_type}{shape} y) {{ y = Identity(x) }}"


def model_bytes(graph):
    return onnx.parser.parse_model(HEADER + graph).SerializeToString()


def save_model(graph, name="model.onnx"):
    Path(name).write_bytes(model_bytes(graph))
    return name


def random_floats(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def assert_same(got, want):
    np.testing.assert_array_equal(got, want, strict=True)


def start(*arguments, timeout=120):
    command = [sys.executable, "-m", "glowplug", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout, check=False)


def run_python(source):
    """What the source prints in a new interpreter."""
    result = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, timeout=120, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


def program(*arguments):
    """What the program prints when it succeeds."""
    result = start(*arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def program_json(*arguments):
    return json.loads(program(*arguments, "--json"))


def assert_refused(arguments, *words, status=1):
    """The program must fail with one line that holds all the words."""
    result = start(*arguments)
    assert result.returncode == status, result.stderr
    assert result.stdout == ""
    [line] = result.stderr.splitlines()
    assert line.startswith("glowplug: ")
    assert_mentions(line, *words)


def assert_mentions(message, *words):
    assert [word for word in words if word not in str(message)] == [], message
