"""16-bit floats where values outgrow them, and `glowplug check`."""

import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import glowplug
from bench.cases import TOLERANCES, relative_error
from support import GPU, HEADER, PROVIDERS, assert_mentions, needs_gpu, program, random_floats, start

f32 = np.float32
SCALARS = "<int64[1] last = {-1}, float tiny = {1e-12}, float low = {-1e12}, float one = {1}>"
RMS_NORM = """square = Mul(d, d)  spread = ReduceMean(square, last)  safe = Add(spread, tiny)  root = Sqrt(safe)
    normal = Div(d, root)  y = MatMul(normal, w)"""
NORM = f"s = MatMul(x, eye)  mean = ReduceMean(s, last)  d = Sub(s, mean)  {RMS_NORM}"
RESIDUAL = f"s = MatMul(x, eye)  [branch] p = MatMul(s, large)  d = Add(s, p)  {RMS_NORM}"
MASKED = "s = MatMul(x, w)  hidden = Sub(one, mask)  bias = Mul(hidden, low)  t = Add(s, bias)  p = Softmax(t)"
PITFALLS = {
    "norm": (NORM, random_floats(4, 64) * 100),
    "norm of a constant row": (NORM, np.r_[random_floats(3, 64), np.full((1, 64), 300, f32)]),
    "masks": (f"{MASKED}  y = MatMul(p, eye)", random_floats(4, 64)),
    "infinite bound": ("s = MatMul(x, w)  m = Min(s, endless)  y = MatMul(m, eye)", random_floats(4, 64)),
    "residual stream": (RESIDUAL, random_floats(4, 64) * 100),
}


def with_weights(body):
    model = onnx.parser.parse_model(f"{HEADER} g (float[n,64] x) => (float[n,64] y) {SCALARS} {{ {body} }}")
    weights = {
        "eye": np.eye(64, dtype=f32),
        "w": random_floats(64, 64, seed=1) / 8,
        "large": random_floats(64, 64, seed=2) * 125,
        "mask": (np.arange(64) < np.array([[64], [20], [1], [0]])).astype(f32),
        "endless": np.array(np.inf, f32),
    }
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    return model


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
@pytest.mark.parametrize("name", PITFALLS)
def test_16_bits_match_fp32_where_values_outgrow_them(device, name, precision):
    body, x = PITFALLS[name]
    model = with_weights(body)
    providers = [(PROVIDERS[device], {"precision": precision})]
    got = glowplug.InferenceSession(model.SerializeToString(), providers=providers).run(None, {"x": x})
    assert relative_error(got, ReferenceEvaluator(model).run(None, {"x": x})) < TOLERANCES[precision] / 4


@needs_gpu
def test_on_the_gpu_an_overflow_is_named_and_remembered(capfd):
    session = glowplug.InferenceSession(
        with_weights(RESIDUAL).SerializeToString(), providers=[(GPU, {"precision": "fp16"})]
    )
    feeds = {"x": PITFALLS["residual stream"][1]}
    session.run(None, feeds)
    assert session.get_counters()["widenings"] == 1
    assert capfd.readouterr().err.count("does not fit 16 bits") == 1
    session.run(None, feeds)
    assert session.get_counters()["widenings"] == 1
    assert capfd.readouterr().err == ""


def test_check_passes_a_model_that_agrees(device):
    onnx.save(with_weights(NORM), "model.onnx")
    report = program("check", "model.onnx", "--device", device, "--precision", "fp16", "--shapes", "4x64")
    assert report.splitlines()[-1].split()[::2] == ["y", "agrees"]


def remedy_for(*arguments, culprit):
    """Runs a check that must fail, and then the same check with the option that it prints."""
    result = start("check", *arguments)
    assert result.returncode == 1, result.stderr
    assert_mentions(result.stdout, "DIVERGES", f"The first to diverge is {culprit}")
    remedy = shlex.split(result.stdout.splitlines()[-1])
    assert "DIVERGES" not in program("check", *arguments, *remedy)
    return remedy[1]


@needs_gpu
def test_on_the_gpu_check_finds_a_cancellation():
    body = """[early] a = MatMul(x, w)  [lift] b = Add(a, far)  [copy] c = MatMul(b, eye)  [drop] d = Sub(c, far)
        [late] y = MatMul(d, w)"""
    model = with_weights(body)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(1000, f32), "far"))
    onnx.save(model, "model.onnx")
    remedy = remedy_for("model.onnx", "--device=gpu", "--precision=fp16", "--shapes=4x64", culprit="Sub node 'drop'")
    assert remedy.startswith("fp32_nodes=drop")


def test_check_finds_the_product_that_int8_ruins(device):
    model = with_weights("a = MatMul(x, w)  b = Relu(a)  c = MatMul(b, w)  d = Relu(c)  y = MatMul(d, w)")
    model.graph.node[2].name = "it's $(here)"
    onnx.save(model, "model.onnx")
    scales = {"x": 0.03, "b": 0.001, "d": 0.03}
    Path("table").write_text("TRT-1\n" + "".join(f"{name}: {f32(s).view('u4'):x}\n" for name, s in scales.items()))
    flags = f"--device={device}", "--precision=int8", "--option=calibration_table=table", "--shapes=4x64"
    assert remedy_for("model.onnx", *flags, culprit="MatMul node 'it's $(here)'") == "fp32_nodes=it's $(here)"
