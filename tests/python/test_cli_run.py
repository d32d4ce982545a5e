from pathlib import Path

import numpy as np
import onnx
import pytest

from support import (
    HEADER,
    LOOK_UP,
    SPLIT_SEQUENCE,
    SUBTRACT,
    UNKNOWN_OPERATOR,
    assert_refused,
    assert_same,
    identity,
    model_bytes,
    program,
    random_floats,
    save_model,
    without_gpu,
)

A, B = random_floats(2, 3), random_floats(2, 3, seed=1)
CUBE = random_floats(2, 3, 4)


@pytest.fixture(autouse=True)
def _files(_in_empty_folder):
    save_model(SUBTRACT)
    for name, array in {"a": A, "b": B, "first": A, "second": B, "lr=0.1": B}.items():
        np.save(f"{name}.npy", array)
    onnx.save_tensor(onnx.numpy_helper.from_array(B, "b"), "named.pb")
    onnx.save_tensor(onnx.numpy_helper.from_array(A), "nameless.pb")


@pytest.mark.parametrize(
    "inputs",
    [
        ["--input", "b=second.npy", "--input", "a=first.npy"],
        ["first.npy", "second.npy"],
        ["b.npy", "a.npy"],
        ["b.npy", "first.npy"],
        ["named.pb", "nameless.pb"],
        ["-i", "b=lr=0.1.npy", "first.npy"],
        ["--input=a=a.npy", "-i", "b = second.npy"],
    ],
)
def test_binds_files_to_inputs(inputs, device):
    program("run", "model.onnx", *inputs, "--device", device, "--output-dir", "new/folder")
    assert_same(np.load("new/folder/difference.npy"), A - B)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize(
    ("onnx_type", "x"),
    [
        ("float", np.asfortranarray(CUBE.astype(">f4"))),
        ("float16", CUBE.astype("f2")),
        ("int64", np.array(-(2**53) - 1, ">i8")),
        ("uint8", np.arange(5, dtype="u1")),
        ("bool", np.asfortranarray(CUBE > 0)),
        ("double", np.zeros((2, 0))),
    ],
)
def test_reads_and_writes_npy(onnx_type, x, version):
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, x, version)
    program("run", save_model(identity(onnx_type, "[]")), "x.npy", "-o", "out")
    assert_same(np.load("out/y.npy"), x.astype(x.dtype.newbyteorder("=")))


def test_writes_tensor_protos():
    program("run", "model.onnx", "a.npy", "b.npy", "-o", "out", "--output-format", "pb")
    tensor = onnx.load_tensor("out/difference.pb")
    assert tensor.name == "difference"
    assert_same(onnx.numpy_helper.to_array(tensor), A - B)


def test_what_npy_cannot_hold_goes_in_a_tensor_proto():
    onnx.save_tensor(onnx.numpy_helper.from_array(np.array(["tea", "café"], object)), "x.pb")
    assert "out/y.pb" in program("run", save_model(identity("string", "[2]")), "x.pb", "-o", "out")
    assert onnx.load_tensor("out/y.pb").string_data == [b"tea", "café".encode()]


def test_every_output_gets_its_own_file_inside_the_folder():
    names = ["y/0", "y:0", "Y_0", "y_0-2", "../up", "..", "/root", "z" * 300, "z" * 301, "two\nlines"]
    model = onnx.load_from_string(model_bytes("g (float[2,3] x) => () {}"))
    for index, name in enumerate(names):
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(index), f"c{index}"))
        model.graph.node.append(onnx.helper.make_node("Add", ["x", f"c{index}"], [name]))
        model.graph.output.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [2, 3]))
    onnx.save(model, "model.onnx")
    files = [Path(line.split()[-1]) for line in program("run", "model.onnx", "a.npy", "-o", "out").splitlines()]
    assert sorted(files) == sorted(Path("out").iterdir())
    assert len({file.name.lower() for file in files}) == len(names)
    for index, file in enumerate(files):
        assert_same(np.load(file), A + np.float32(index))


def test_an_output_never_replaces_an_input_file():
    np.save("difference.npy", A)
    program("run", "model.onnx", "difference.npy", "b.npy", "-o", ".")
    assert_same(np.load("difference.npy"), A)
    assert_same(np.load("difference-2.npy"), A - B)


def test_a_sequence_becomes_numbered_files():
    np.save("x.npy", A[0])
    program("run", save_model(SPLIT_SEQUENCE), "x.npy", "-o", "out")
    assert_same(np.concatenate([np.load(f"out/parts.{i}.npy") for i in range(3)]), A[0])


def test_prints_a_summary_without_a_folder():
    Path("model.txt").write_text(HEADER + LOOK_UP)
    np.save("ids.npy", np.tile([0, 1, 2], (3, 1)))
    summary = "found  float[3,3]  10 20 30 10 20 30 10 20 ... (min 10, mean 20, max 30)\n"
    assert program("run", "model.txt", "ids.npy") == summary


@pytest.mark.parametrize(
    ("b", "words"),
    [
        pytest.param(B.astype("f8"), ["'b'", "float", "double"], id="type"),
        pytest.param(B[0], ["'b'", "[3]"], id="rank"),
        pytest.param(B[:, :2], ["'b'", "3", "[2,2]"], id="size"),
        pytest.param(B.astype("c8"), ["b.npy", "c8"], id="complex"),
        pytest.param(np.array([None]), ["b.npy", "'|O'"], id="pickle"),
        pytest.param(np.zeros(2, "f4,i4"), ["b.npy", "plain array"], id="record"),
    ],
)
def test_refuses_a_wrong_array(b, words):
    np.save("b.npy", b)
    assert_refused(["run", "model.onnx", "a.npy", "b.npy"], *words)


@pytest.mark.parametrize("length", [0, 7, 9, 40, -1])
@pytest.mark.parametrize("name", ["model.onnx", "b.npy"])
def test_refuses_a_truncated_file(name, length):
    Path(name).write_bytes(Path(name).read_bytes()[:length])
    assert_refused(["run", "model.onnx", "a.npy", "b.npy"], name)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["a.npy"], ["'b'"]),
        (["a.npy", "b.npy", "-i", "c=a.npy"], ["'c'"]),
        (["a.npy", "b.npy", "first.npy"], ["first.npy", "'a', 'b'"]),
        (["a.npy", "b.npy", "named.pb"], ["'b'", "twice", "b.npy", "named.pb"]),
        (["a.npy", "absent.npy"], ["absent.npy", "No such file"]),
        (["a.npy", "photo.jpg"], ["photo.jpg", ".npy"]),
        (["--input", "a.npy"], ["NAME=FILE"]),
        (["a.npy", "b.npy", "--output", "sum"], ["'sum'"]),
        (["a.npy", "b.npy", "-o", "a.npy"], ["a.npy", "folder"]),
        (["--device", "tpu"], ["tpu", "auto|gpu|cpu"]),
        (["--option", "thread=2"], ["'thread'", "'threads'"]),
        (["--option", "threads"], ["key=value"]),
    ],
)
def test_refuses_a_wrong_command_line(arguments, words):
    assert_refused(["run", "model.onnx", *arguments], *words)


@pytest.mark.parametrize(
    ("arguments", "word"),
    [([], "run, bench"), (["walk"], "walk"), (["run"], "model"), (["bench", "model.onnx", "--runs", "0"], "--runs")],
)
def test_bad_usage_has_its_own_status(arguments, word):
    assert_refused(arguments, word, "--help", status=2)


def test_names_an_unknown_operator():
    assert_refused(["run", save_model(UNKNOWN_OPERATOR)], "Frobnicate", "mystery")


def test_names_the_node_of_an_index_out_of_range(device):
    np.save("ids.npy", [[0, 3]])
    assert_refused(["run", save_model(LOOK_UP), "ids.npy", "--device", device], "lookup")


@without_gpu
def test_never_runs_on_the_cpu_when_told_to_use_the_gpu():
    assert_refused(["run", "model.onnx", "a.npy", "b.npy", "--device", "gpu"], "driver")
