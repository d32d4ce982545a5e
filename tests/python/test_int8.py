"""Calibration, its tables, and the models that they quantise."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization

import glowplug
from bench.cases import relative_error
from support import CPU, HEADER, PROVIDERS, assert_mentions, assert_refused, assert_same, program, program_json
from support import random_floats as floats

NETWORK = """g (float[n,3,8,8] image) => (float[n,40] y) {
    [stem] a = Conv<pads = [2, 2, 2, 2]>(image, w0)  b = Relu(a)
    [inner] c = Conv<pads = [1, 1, 1, 1]>(b, w1)  d = Add(c, b)  [depthwise] e = Conv<group = 32>(d, w2)
    flat = Flatten(e)  [wide] f = Gemm<transB = 1>(flat, w3)  h = Relu(f)  [head] y = MatMul(h, w4)
}"""
SHAPES = [(32, 3, 5, 5), (32, 32, 3, 3), (32, 1, 3, 3), (48, 1152), (48, 40)]
FEEDS = {"image": floats(5, 3, 8, 8, seed=99)}
SAMPLES = [floats(8, 3, 8, 8, seed=seed) for seed in range(3)]


def save_network(name="model.onnx", header=HEADER, seed=0):
    model = onnx.parser.parse_model(header + NETWORK)
    for index, shape in enumerate(SHAPES):
        weights = floats(*shape, seed=seed + index) / np.float32(np.prod(shape[1:]) ** 0.5)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, f"w{index}"))
    onnx.save(model, name)


@pytest.fixture(autouse=True)
def _with_model_and_samples(_in_empty_folder):
    save_network()
    Path("data").mkdir()
    for index, sample in enumerate(SAMPLES):
        np.save(f"data/{index}.npy", sample)
    Path("data/._0.npy").write_text("what macOS leaves")


def calibrate(*flags, model="model.onnx"):
    program("calibrate", model, "--data", "data", "--device", "cpu", *flags)
    lines = Path("calibration.txt").read_text().splitlines()[1:]
    return {name: float(number) for name, _, number in (line.rpartition(": ") for line in lines)}


def run(model="model.onnx", provider=CPU, **options):
    return glowplug.InferenceSession(model, providers=[(provider, options)]).run(None, FEEDS)


def run_int8(table, **options):
    return run(precision="int8", calibration_table=table, **options)


def by_onnxruntime(model):
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    return onnxruntime.InferenceSession(model, options, [CPU]).run(None, FEEDS)


def tensorrt_table(ranges):
    scales = {name: np.float32(size) / np.float32(127) for name, size in ranges.items()}
    return "TRT-8601-EntropyCalibration2\n" + "".join(f"{name}: {s.view('u4'):x}\n" for name, s in scales.items())


@pytest.mark.parametrize("header", [HEADER, '<ir_version: 6, opset_import: ["" : 11]>'], ids=["new", "old"])
def test_a_table_and_its_qdq_model_agree_with_onnxruntime(device, header):
    save_network(header=header)
    ranges = calibrate("--qdq", "qdq.onnx")
    assert set(ranges) == {"image", "b", "flat", "h"}
    assert ranges["image"] == pytest.approx(np.abs(SAMPLES).max())
    onnx.checker.check_model("qdq.onnx")
    assert Path("qdq.onnx").stat().st_size < Path("model.onnx").stat().st_size / 3

    expected = by_onnxruntime("qdq.onnx")
    assert 5e-3 < relative_error(expected, by_onnxruntime("model.onnx")) < 5e-2
    # A value that lies between two levels may round either way, which shows in its own row of the batch.
    [got] = run("qdq.onnx", PROVIDERS[device])
    errors = [relative_error([ours], [theirs]) for ours, theirs in zip(got, expected[0], strict=True)]
    assert np.median(errors) < 1e-5
    assert relative_error([got], expected) < 1e-2
    assert relative_error(run_int8("calibration.txt", provider=PROVIDERS[device]), expected) < 1e-2


def multiplies_integers(kernel):
    """Bytes where the processor has an instruction for them, and otherwise int16."""
    return kernel["tactic"].endswith(("packed bytes", "packed integers"))


def test_products_run_on_the_bytes():
    calibrate("--qdq", "qdq.onnx")
    [segment] = program_json("explain", "qdq.onnx", "--device=cpu", "--precision=int8")["segments"]
    assert sum(map(multiplies_integers, segment["kernels"])) == 3  # the stem has too few channels
    assert segment["kernels"][1]["summary"].endswith("+cast"), "the shortcut reads the stem's bytes"


def test_a_long_list_of_zero_points_still_allows_bytes():
    model = onnx.parser.parse_model(f"""{HEADER} g (int8[1,4,2,2] x) => (float[] y) <float half = {{0.5}}> {{
        real = DequantizeLinear(x, half)
        filters = DequantizeLinear<axis = 0>(w, scales, zeros)  y = Conv(real, filters)
    }}""")
    arrays = {"w": np.ones((3000, 4, 1, 1), np.int8), "scales": floats(3000), "zeros": np.zeros(3000, np.int8)}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in arrays.items())
    onnx.save(model, "wide.onnx")
    [segment] = program_json("explain", "wide.onnx", "--device=cpu")["segments"]
    assert multiplies_integers(segment["kernels"][-1])


def test_listed_nodes_stay_out_of_int8():
    calibrate()
    assert relative_error(run_int8("calibration.txt", fp32_nodes="Conv, Add, wide, head"), run()) < 1e-6


@pytest.mark.parametrize("method", ["percentile", "entropy"])
def test_an_outlier_is_clipped(method):
    sample = floats(400, 3, 8, 8)
    sample[0, 0, 0, 0] = 40
    np.save("data/outlier.npy", sample)
    assert calibrate()["image"] == 40
    assert 3 < calibrate("--method", method)["image"] < 8


def test_a_percentile_is_numpy_s():
    size = calibrate("--method=percentile", "--percentile=90")["image"]
    assert size == pytest.approx(np.percentile(np.abs(SAMPLES), 90), rel=5e-3)


def test_samples_may_be_onnx_s_test_data():
    Path("data/set").mkdir()
    for name, array in {"input_0": SAMPLES[0] * 0 + 9, "output_0": floats(8, 10)}.items():
        onnx.save_tensor(onnx.numpy_helper.from_array(array), f"data/set/{name}.pb")
    assert calibrate()["image"] == 9


@pytest.mark.parametrize("newline", ["\n", "\r\n", " \n\n"])
def test_tensorrt_s_table_is_read_from_the_cache_folder(newline):
    text = tensorrt_table(calibrate() | {"(Unnamed Layer* 3) [Shuffle]_output": np.inf})
    Path("engines").mkdir()
    Path("engines/table").write_bytes(text.replace("\n", newline).encode("utf-8-sig"))
    got = run(trt_int8_enable=True, trt_engine_cache_path="engines", trt_int8_calibration_table_name="table")
    assert_same(got[0], run_int8("calibration.txt")[0])


def test_onnxruntime_s_table():
    calibrator = quantization.create_calibrator("model.onnx", [], augmented_model_path="more.onnx")
    calibrator.set_execution_providers([CPU])
    feeds = ({"image": sample} for sample in SAMPLES)
    calibrator.collect_data(type("Reader", (), {"get_next": lambda _: next(feeds, None)})())
    quantization.write_calibration_table(calibrator.compute_data())
    assert 5e-3 < relative_error(run_int8("calibration.flatbuffers"), run()) < 5e-2

    whole = Path("calibration.flatbuffers").read_bytes()
    Path("cut").write_bytes(whole[: len(whole) // 2])
    for unusable in ("cut", "calibration.cache", "calibration.json"):
        assert_mentions(refusal(unusable), unusable, "calibration.flatbuffers")


def refusal(table, **options):
    with pytest.raises(glowplug.InvalidArgument) as error:
        run_int8(table, **options)
    return error.value


def test_int8_needs_this_model_s_scales():
    assert_mentions(refusal(""), "needs scales", "glowplug calibrate")
    assert_mentions(refusal("absent"), "absent")
    ranges = calibrate("--qdq", "qdq.onnx")
    assert_mentions(refusal("calibration.txt", model="qdq.onnx"), "already quantised")

    save_network("retrained.onnx", seed=7)
    assert_mentions(refusal("calibration.txt", model="retrained.onnx"), "another model", "other weights")
    Path("table").write_text(tensorrt_table({"image": 1, "b": 1, "h": 1}))
    assert_mentions(refusal("table"), "another model", "'flat'", "glowplug calibrate")
    Path("table").write_text(tensorrt_table(ranges | {f"deeper{index}": 1 for index in range(9)}))
    assert_mentions(refusal("table"), "another model", "'deeper0'")
    Path("table").write_text("TRT-1\r\nimage: 3c010a14\r\nb: 0.25\r\n")
    assert_mentions(refusal("table"), "table: line 3", "hexadecimal", "0.25")


def test_the_variable_reaches_a_session_with_no_options(monkeypatch):
    monkeypatch.setenv("GLOWPLUG_PRECISION", "int8")
    with pytest.raises(glowplug.InvalidArgument, match="needs scales"):
        glowplug.InferenceSession("model.onnx")


def test_calibration_refuses_what_it_cannot_use():
    command = ["calibrate", "model.onnx", "--device=cpu", "--data"]
    assert_refused([*command, "absent"], "no folder 'absent'")
    assert_refused([*command, "data", "--qdq", "./model.onnx"], "overwrite the model")
    np.save("data/0.npy", SAMPLES[0] * np.nan)
    assert_refused([*command, "data"], "0.npy", "nan")
    np.save("data/0.npy", SAMPLES[0].astype(np.float64))
    assert_refused([*command, "data"], "0.npy", "'image'", "double")
    assert not Path("calibration.txt").exists()
