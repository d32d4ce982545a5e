import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import glowplug
from support import CPU, HEADER, PROVIDERS, ROOT, SUBTRACT, assert_same, model_bytes, random_floats, save_model

A, B = random_floats(2, 3), random_floats(2, 3, seed=1)
TWO_OUTPUTS = "g (float[n,3] x) => (float[n,3] minus, float[n,3] size) { minus = Neg(x) size = Abs(x) }"


@pytest.mark.parametrize("form", [str, Path, lambda name: Path(name).read_bytes()], ids=["str", "Path", "bytes"])
def test_loads_each_form_of_model(form, device):
    session = glowplug.InferenceSession(form(save_model(SUBTRACT, "modèle 1.onnx")), None, [PROVIDERS[device]])
    assert_same(session.run(None, {"a": A, "b": B})[0], A - B)


def test_loads_the_text_syntax():
    Path("model.onnxtxt").write_text(HEADER + SUBTRACT)
    assert_same(glowplug.InferenceSession("model.onnxtxt").run(None, {"a": A, "b": B})[0], A - B)


def test_finds_external_data_beside_the_model(device):
    weights = random_floats(3, 500)
    model = onnx.load_from_string(model_bytes("g (float[n,3] x) => (float[n,500] y) { y = MatMul(x, w) }"))
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    Path("elsewhere").mkdir()
    onnx.save(model, "elsewhere/model.onnx", save_as_external_data=True, location="weights.bin")
    session = glowplug.InferenceSession("elsewhere/model.onnx", providers=[PROVIDERS[device]])
    np.testing.assert_allclose(session.run(None, {"x": A})[0], A @ weights, atol=1e-5)


@pytest.mark.parametrize("names", [None, [], ["size"], ["size", "minus"], ("minus", "minus")])
def test_gives_the_outputs_that_are_named(load, names):
    expected = {"minus": -A, "size": abs(A)}
    outputs = load(TWO_OUTPUTS).run(names, {"x": A})
    for output, name in zip(outputs, names or expected, strict=True):
        assert_same(output, expected[name])


def test_describes_inputs_and_outputs_as_onnxruntime_does():
    model = model_bytes("""
        g (float16[batch,?,4] x, int64 scalar, seq(float[2]) list, float[1] given)
          => (float16[batch,?,4] y, int64 same, int64 length, float[1] out) <float[1] given = {1}> {
            y = Identity(x)  same = Identity(scalar)  length = SequenceLength(list)  out = Neg(given)
        }""")

    def describe(runtime):
        session = runtime.InferenceSession(model, providers=[CPU])
        return [[(a.name, a.type, a.shape) for a in ports] for ports in (session.get_inputs(), session.get_outputs())]

    assert describe(glowplug) == describe(onnxruntime)


def test_threads_share_a_session(load):
    session = load(SUBTRACT)

    def work(seed):
        for size in range(1, 30):
            a, b = random_floats(size, 3, seed=seed), random_floats(size, 3, seed=seed + 100)
            assert_same(session.run(None, {"a": a, "b": b})[0], a - b)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_other_threads_go_on_during_a_run():
    """The interpreter never switches threads by itself here, so only a run that lets go of the GIL ends the loop."""
    session = glowplug.InferenceSession(model_bytes(SUBTRACT))
    a = random_floats(100_000, 3)
    gate, passed = threading.Lock(), []
    gate.acquire()
    other = threading.Thread(target=lambda: passed.append(gate.acquire()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other.start()
        gate.release()
        assert any(session.run(None, {"a": a, "b": a}) and passed for _ in range(2000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_can_be_subclassed():
    class Named(glowplug.InferenceSession):
        def __init__(self, path, **arguments):
            super().__init__(path, **arguments)
            self.path = path

    assert Named(save_model(SUBTRACT), providers=[CPU]).get_providers() == [CPU]


def test_measures_the_engine(load):
    assert load(SUBTRACT).measure_engine({"a": A, "b": B}) > 0


def test_version_is_the_project_s():
    assert f'\nversion = "{glowplug.__version__}"\n' in (ROOT / "pyproject.toml").read_text()
