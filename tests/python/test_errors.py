import numpy as np
import pytest

import glowplug
from support import LOOK_UP, SUBTRACT, UNKNOWN_OPERATOR, assert_mentions, assert_same, model_bytes, random_floats

A = random_floats(2, 3)


def test_a_model_cut_anywhere_is_refused():
    model = model_bytes(LOOK_UP)
    for length in range(len(model)):
        with pytest.raises(glowplug.InvalidModel):
            glowplug.InferenceSession(model[:length])


def test_a_missing_file_is_named():
    with pytest.raises(glowplug.Error, match=r"absent\.onnx"):
        glowplug.InferenceSession("absent.onnx")


def test_an_unknown_operator_is_named_with_its_node(load):
    with pytest.raises(glowplug.Error) as caught:
        load(UNKNOWN_OPERATOR)
    assert_mentions(caught.value, "Frobnicate", "mystery")


@pytest.mark.parametrize(
    ("names", "feed", "words"),
    [
        pytest.param(None, {"a": A, "b": A, "c": A}, ["'c'"], id="name"),
        pytest.param(None, {"a": A}, ["'b'"], id="missing"),
        pytest.param(None, {"a": A, "b": None}, ["'b'"], id="none"),
        pytest.param(None, {"a": A, 1: A}, ["str", "int"], id="key"),
        pytest.param(None, {"a": A, "b": A.astype("f8")}, ["'b'", "float", "double"], id="type"),
        pytest.param(None, {"a": A, "b": A[0]}, ["'b'", "[3]"], id="rank"),
        pytest.param(None, {"a": A, "b": A[:, :2]}, ["'b'", "3", "[2,2]"], id="size"),
        pytest.param(None, {"a": A, "b": random_floats(5, 3)}, ["Sub", "2", "5"], id="clash"),
        pytest.param(["sum"], {"a": A, "b": A}, ["'sum'", "difference"], id="output"),
        pytest.param("difference", {"a": A, "b": A}, ["['difference']"], id="bare-output"),
    ],
)
def test_a_bad_call_is_explained_and_the_session_lives_on(load, names, feed, words):
    session = load(SUBTRACT)
    with pytest.raises(glowplug.InvalidArgument) as caught:
        session.run(names, feed)
    assert_mentions(caught.value, *words)
    assert_same(session.run(None, {"a": A, "b": -A})[0], 2 * A)


@pytest.mark.parametrize("index", [3, -4, 2**40])
def test_an_index_out_of_range_names_its_node_and_the_session_lives_on(load, index):
    session = load(LOOK_UP)
    with pytest.raises(glowplug.InvalidArgument, match="lookup"):
        session.run(None, {"ids": np.array([[0, index]])})
    assert_same(session.run(None, {"ids": np.array([[-1, 1]])})[0], np.array([[30, 20]], np.float32))
