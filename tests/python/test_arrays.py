import gc

import numpy as np
import pytest

import glowplug
from support import SPLIT_SEQUENCE, SUBTRACT, assert_mentions, assert_same, identity, random_floats

X = random_floats(4, 3)
NEGATE = "g (float[n,3] x) => (float[n,3] y) { y = Neg(x) }"
INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]


@pytest.mark.parametrize(
    ("onnx_type", "dtype"),
    [("float", "f4"), ("double", "f8"), ("float16", "f2"), ("bool", "?"), ("int64", "q"), *((t, t) for t in INTEGERS)],
)
def test_keeps_each_element_type(load, onnx_type, dtype):
    x = np.array([0, 1, 100, 127]).astype(dtype)
    assert_same(load(identity(onnx_type, "[n]")).run(None, {"x": x})[0], x)


@pytest.mark.parametrize(
    "x",
    [
        pytest.param(np.asfortranarray(X), id="fortran"),
        pytest.param(X[::-2], id="strided"),
        pytest.param(np.broadcast_to(X[0], (5, 3)), id="broadcast"),
        pytest.param(np.frombuffer(X.tobytes(), "f4").reshape(4, 3), id="read-only"),
        pytest.param(np.frombuffer(b"." + X.tobytes(), "f4", offset=1).reshape(4, 3), id="unaligned"),
        pytest.param(X.astype(">f4"), id="big-endian"),
        pytest.param(X[:0], id="empty"),
        pytest.param(X.tolist(), id="list"),
    ],
)
def test_takes_any_layout(load, x):
    assert_same(load(NEGATE).run(None, {"x": x})[0], -np.asarray(x, np.float32))


@pytest.mark.parametrize("x", [np.array(3, np.float32), np.float32(3), 3.0, 3])
def test_takes_scalars(load, x):
    [y] = load("g (float x) => (float y) { y = Neg(x) }").run(None, {"x": x})
    assert isinstance(y, np.ndarray)
    assert_same(y, np.array(-3, np.float32))


@pytest.mark.parametrize("x", [[1.5], [2**40], [[1], [2, 3]], [object()], np.array([1j])])
def test_refuses_values_that_do_not_fit_the_input(load, x):
    with pytest.raises(glowplug.InvalidArgument) as caught:
        load(identity("int32", "[n]")).run(None, {"x": x})
    assert_mentions(caught.value, "'x'")


@pytest.mark.parametrize("dtype", [str, object])
def test_takes_and_gives_strings(dtype, load):
    x = np.array([["tea", ""], ["café", "日本"]], dtype)
    assert_same(load(identity("string", "[n,2]")).run(None, {"x": x})[0], x.astype(object))


def test_takes_a_list_for_a_sequence(load):
    session = load("g (seq(float[n,3]) parts) => (float[m,3] y) { y = ConcatFromSequence<axis = 0>(parts) }")
    assert_same(session.run(None, {"parts": [X[:1], X[1:]]})[0], X)


def test_gives_a_list_for_a_sequence(load):
    [parts] = load(SPLIT_SEQUENCE).run(None, {"x": X[0]})
    assert isinstance(parts, list)
    assert_same(np.stack(parts), X[0].reshape(3, 1))


def test_takes_none_for_an_empty_optional(load):
    session = load("g (optional(float[3]) x) => (bool y) { y = OptionalHasElement(x) }")
    assert [session.run(None, {"x": x})[0] for x in (None, X[0])] == [False, True]


def test_outputs_are_writable_and_share_nothing(load):
    session = load(identity("float", "[n,3]"))
    x = X.copy()
    [first], [second] = session.run(None, {"x": x}), session.run(None, {"x": x})
    first += 1
    assert_same(x, X)
    assert_same(second, X)


def test_outputs_outlive_later_calls_and_the_session(load):
    session = load(SUBTRACT)
    b = np.empty_like(X)
    outputs = []
    for value in range(10):
        b[:] = value
        outputs += session.run(None, {"a": X, "b": b})
    del session
    gc.collect()
    for value, output in enumerate(outputs):
        assert_same(output, X - np.float32(value))
