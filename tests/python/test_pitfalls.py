"""Kinds of fault that users of other runtimes report. Those of fp16 are in test_precision.py."""

import ctypes
import gc
import os
import resource
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import glowplug
from single_node import Node, assert_agree, floats, integers, restart_numbers
from support import PROVIDERS, assert_refused, assert_same, program, program_json

restart_numbers()
f32 = np.float32


@pytest.fixture
def compiles(capfd):
    """Gives the number of segments that have been compiled since the last time."""
    glowplug.set_default_logger_severity(1)
    yield lambda: capfd.readouterr().err.count(" nodes for the ")
    glowplug.set_default_logger_severity(2)


def test_models_that_differ_only_in_weights_keep_their_own_answers(device):
    x = floats(64, 64)
    for factor in (1, 2):
        onnx.save(Node("MatMul", x, factor * np.eye(64, dtype=f32), weights=[1]).model, "model.onnx")
        for source in ("model.onnx", Path("model.onnx").read_bytes()):
            session = glowplug.InferenceSession(source, providers=[PROVIDERS[device]])
            assert_agree(session.run(None, {"x0": x}), [factor * x], 1e-6)


def test_a_new_length_compiles_nothing(load, compiles):
    session = load("""g (float[1,2,n] x) => (float[1,2,m] y) <float[2,2,3] w = {1,2,3,4,5,6,7,8,9,10,11,12}> {
        a = Conv<pads = [1, 1]>(x, w)  b = Conv<strides = [2]>(a, w)  y = Conv<dilations = [2]>(b, w)
    }""")
    for index, length in enumerate([1444, 1182, 614, 874, 1743, 2033]):
        assert session.run(None, {"x": floats(1, 2, length)})[0].shape == (1, 2, (length - 1) // 2 - 4)
        assert compiles() == (index == 0)


def test_shapes_that_only_the_data_gives(load):
    session = load("""g (float[n,4] x, float[4,2] w) => (float[] y) <float zero = {0}, int64[1] four = {4}> {
        positive = Greater(x, zero)  found = NonZero(positive)  places = Transpose(found)  kept = GatherND(x, places)
        count = Shape(kept)  quarter = Div(count, four)  shape = Concat<axis = 0>(quarter, four)
        rows = Reshape<allowzero = 1>(kept, shape)  y = MatMul(rows, w)
    }""")
    w = floats(4, 2)
    for signs in ([1, -1, 1, -1], [1, 1, 1, 1], [-1, -1, -1, -1]):
        x = abs(floats(6, 4)) * f32(signs)
        assert_agree(session.run(None, {"x": x, "w": w}), [x[x > 0].reshape(-1, 4) @ w])


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16])
def test_small_integers_wrap_and_truncate(device, dtype):
    a, b = integers(dtype, 2, 500)
    b[b == 0] = 1
    quotient = np.trunc(a / b).astype(int).astype(dtype)
    for name, expected in {"Add": a + b, "Sub": a - b, "Mul": a * b, "Div": quotient}.items():
        assert_same(Node(name, a, b).run(device)[0], expected)


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
def test_integer_division_never_traps(device, dtype):
    least = np.iinfo(dtype).min
    operands = dtype([7, least]), dtype([0, -1])
    assert_same(Node("Div", *operands).run(device)[0], dtype([0, least]))
    assert_same(Node("Mod", *operands).run(device)[0], dtype([0, 0]))


def test_an_image_of_bytes(load):
    session = load("""g (uint8[n,h,w,3] x) => (float[n,3,h,w] y) {
        planes = Transpose<perm = [0, 3, 1, 2]>(x)  y = Cast<to = 1>(planes)
    }""")
    image = integers(np.uint8, 2, 9, 7, 3)
    assert_same(session.run(None, {"x": image})[0], image.transpose(0, 3, 1, 2).astype(f32))


@pytest.mark.parametrize("opset", [11, 13, 16, 18, 19, 20, 22, 27])
def test_placement_is_the_same_in_every_opset(device, opset):
    sample = "c = GridSample(b, grid)" if opset >= 16 else "c = Relu(b)"
    Path("model.txt").write_text(f"""<ir_version: 10, opset_import: ["" : {opset}]>
        g (float[1,2,4,4] x, float[2,2,1,1] w, float[1,8,8,2] grid, float[1,2,8,8] new) => (float[1,2,8,8] y)
          <float[0] roi = {{}}, float[4] scales = {{1, 1, 2, 2}}, int64[1,1] at = {{0}}> {{
            a = Conv(x, w)  b = Resize<mode = "linear">(a, roi, scales)  {sample}  y = ScatterND(c, at, new)
        }}""")
    assert {node["device"] for node in program_json("explain", "model.txt", "--device", device)["nodes"]} == {device}


def test_detection_with_any_number_of_survivors(load, compiles):
    session = load("""g (float[1,n,4] boxes, float[1,1,n] scores, float[1,2,9,9] image) => (int64[k] best, float[] y)
            <int64 all = {5000}, float overlap = {0.5}, float least = {0}, int64 zero = {0}, int64 two = {2}> {
        chosen = NonMaxSuppression(boxes, scores, all, overlap, least)
        best = Gather<axis = 1>(chosen, two)  images = Gather<axis = 1>(chosen, zero)
        rows = Gather(boxes, zero)  regions = Gather(rows, best)
        y = RoiAlign<sampling_ratio = 2>(image, regions, images)
    }""")
    boxes = (np.arange(5000, dtype=f32)[:, None] + f32([0, 0, 1, 1]))[None]
    order = np.random.default_rng(0).permutation(5000)
    for index, survivors in enumerate([100, 2000, 1, 0]):
        scores = (survivors - order.argsort()).astype(f32)[None, None]
        best, pooled = session.run(None, {"boxes": boxes, "scores": scores, "image": floats(1, 2, 9, 9)})
        assert_same(best, order[:survivors])
        assert pooled.shape == (survivors, 2, 1, 1)
        assert (compiles() > 0) == (index == 0)


def test_a_merged_decoder_whose_past_grows(load):
    session = load("""g (bool cached, float[n] past, float[1] x) => (float[] present) {
        present = If(cached) <
            then_branch = t () => (float[] longer) { longer = Concat<axis = 0>(past, x) },
            else_branch = e () => (float[1] first) { first = Neg(x) }>
    }""")
    past = f32([])
    for step in range(3):
        [past] = session.run(None, {"cached": step > 0, "past": past, "x": [step + 1]})
    assert_same(past, f32([-1, 2, 3]))


writes_gigabytes = pytest.mark.skipif("GLOWPLUG_LARGE_TESTS" not in os.environ, reason="needs GLOWPLUG_LARGE_TESTS")


def resident_bytes():
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


@pytest.mark.usefixtures("with_nvrtc")
@pytest.mark.parametrize("compiled", [False, pytest.param(True, marks=writes_gigabytes)])
def test_weights_beyond_32_bit_offsets_are_mapped_from_another_folder(device, compiled):
    rows, width = 3 << 20, 1 << 10
    Path("far").mkdir()
    with open("far/weights", "wb") as file:
        file.seek((rows - 1) * width)  # leaves a hole, which takes no disk
        file.write(bytes(range(256)) * 4)
    node = Node("Gather", np.zeros((1, 1), np.uint8), [rows - 1, rows - 2], weights=[0])
    table = node.model.graph.initializer[0]
    onnx.external_data_helper.set_external_data(table, "weights")
    table.ClearField("raw_data")
    table.dims[:] = rows, width
    Path("far/model.onnx").write_bytes(node.model.SerializeToString())
    flags = ["compile", "far/model.onnx", "--arch=sm_90", "--shapes=x1:2", "-o", "far/fast.onnx"]
    assert_refused([*flags, "--embed"], "use a side file")
    if compiled:
        program(*flags)
        Path("far/weights").unlink()

    before = resident_bytes()
    session = glowplug.InferenceSession(f"far/{'fast' if compiled else 'model'}.onnx", providers=[PROVIDERS[device]])
    shutil.rmtree("far")
    assert_same(session.run(None, node.feeds)[0], np.uint8([list(range(256)) * 4, [0] * width]))
    assert resident_bytes() - before < (1.5 if device == "gpu" else 0.1) * rows * width


def test_int64_is_never_narrowed(device):
    large = np.int64([2**31, 2**40 + 1, 2**53 + 1])
    assert_same(Node("Add", large, large[::-1]).run(device)[0], large + large[::-1])
    assert_same(Node("Equal", large, large - [0, 2**32, 1]).run(device)[0], np.array([True, False, False]))
    assert_same(Node("Slice", large, [1], [2**63 - 1]).run(device)[0], large[1:])


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        (Node("Conv", floats(0, 8, 14, 14), floats(4, 8, 3, 3), weights=[1]), np.zeros((0, 4, 12, 12))),
        (Node("ConvTranspose", floats(0, 8, 14, 14), floats(8, 4, 3, 3), weights=[1]), np.zeros((0, 4, 16, 16))),
        (Node("MatMul", floats(3, 0), floats(0, 5)), np.zeros((3, 5))),
        (Node("Concat", floats(2, 0), np.ones((2, 3), f32), axis=1), np.ones((2, 3))),
    ],
    ids=lambda value: value.name if isinstance(value, Node) else "",
)
def test_empty_tensors(device, node, expected):
    assert_same(node.run(device)[0], expected.astype(f32))


def test_memory_levels_off_over_sizes_and_sessions(load):
    graph = (
        "g (float[b,n,8] x) => (float[b,n,n] y) { t = Transpose<perm = [0,2,1]>(x)  s = MatMul(x, t)  y = Softmax(s) }"
    )
    session, sizes = load(graph), np.random.default_rng(0)

    def work():
        for _ in range(2500):
            session.run(None, {"x": np.zeros((sizes.integers(1, 9), sizes.integers(1, 65), 8), f32)})
        for _ in range(50):
            load(graph).run(None, {"x": np.zeros((8, 256, 8), f32)})
        return resident_bytes()

    settled = work()
    assert work() - settled < 8 << 20


def test_later_calls_leave_earlier_outputs_alone(load):
    session = load("g (float[4] x) => (float[4] y) { y = Add(x, x) }")
    buffer, results = np.zeros(4, f32), []
    for value in range(10):
        buffer[:] = value
        results += session.run(None, {"x": buffer}) + session.run(None, {"x": buffer.copy()})
    assert [result[0] for result in results] == [2 * (index // 2) for index in range(20)]
