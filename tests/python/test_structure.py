"""Models whose path or sizes depend on their data."""

import numpy as np
import pytest

import glowplug
from support import GPU, HAS_GPU, assert_same, model_bytes, program_json, random_floats, save_model

X = random_floats(4, 3)
CHAIN = "g (float[n,3] x) => (float[n,3] y) { a = Neg(x)  b = Softmax(a)  y = Add(b, x) }"


def test_if_whose_arms_differ_in_rank(load):
    session = load("""g (bool whole, float[n,3] x) => (float[] y) {
        chosen = If(whole) <
            then_branch = t () => (float[n,3] a) { a = Relu(x) },
            else_branch = e () => (float b) { b = ReduceMax<keepdims = 0>(x) }>
        y = Neg(chosen)
    }""")
    for whole in (True, False, True):
        assert_same(session.run(None, {"whole": whole, "x": X})[0], -(X.clip(0) if whole else np.array(X.max())))


def test_loop_that_builds_a_sequence(load):
    session = load("""g (int64 count, float[3] x) => (seq(float[3]) doublings) {
        empty = SequenceEmpty()
        last, doublings = Loop(count, , x, empty) <body = b (int64 i, bool go, float[3] now, seq(float[3]) before)
                => (bool on, float[3] next, seq(float[3]) after) {
            on = Identity(go)  next = Add(now, now)  after = SequenceInsert(before, next)
        }>
    }""")
    for count in (3, 0, 5):
        [doublings] = session.run(None, {"count": count, "x": X[0]})
        assert [item.tolist() for item in doublings] == [(X[0] * 2 ** (i + 1)).tolist() for i in range(count)]


def test_non_zero(load):
    session = load("g (float[n,3] x) => (int64[k,2] y) { r = Relu(x)  found = NonZero(r)  y = Transpose(found) }")
    for x in (X, -abs(X), abs(X[:2])):
        assert_same(session.run(None, {"x": x})[0], np.argwhere(x > 0))


def test_reduction_whose_axes_are_an_input(load):
    session = load("g (float[n,3] x, int64[k] axes) => (float[] y) { y = ReduceSum<keepdims = 0>(x, axes) }")
    for axes in ([0], [-1], [0, 1], [0]):
        np.testing.assert_allclose(
            session.run(None, {"x": X, "axes": axes})[0], X.sum(tuple(axes)), atol=1e-6, strict=True
        )


@pytest.mark.skipif(not HAS_GPU, reason="no GPU")
def test_model_split_between_the_providers():
    session = glowplug.InferenceSession(model_bytes(CHAIN), providers=[(GPU, {"op_types_to_exclude": ["Softmax"]})])
    np.testing.assert_allclose(session.run(None, {"x": X})[0], np.exp(-X) / np.exp(-X).sum(1)[:, None] + X, atol=1e-6)
    report = program_json("explain", save_model(CHAIN), "--device=gpu", "--option", "op_types_to_exclude=Softmax")
    assert [node["device"] for node in report["nodes"]] == ["gpu", "cpu", "gpu"]
