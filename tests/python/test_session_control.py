"""Stopping, profiling and pickling sessions, and standing in for onnxruntime."""

import json
import os
import pickle
import queue
import signal
import threading
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import glowplug
from support import CPU, SUBTRACT, assert_same, model_bytes, random_floats, run_python, save_model

A, B = random_floats(2, 3), random_floats(2, 3, seed=1)
FEED = {"a": A, "b": B}
LOOP = """g (float[2,3] x, int64 turns) => (float[2,3] y) {
    y = Loop(turns, "", x) <body = b (int64 i, bool c, float[2,3] v) => (bool c, float[2,3] w) { w = Neg(v) }>
}"""
FOREVER = {"x": A, "turns": 2**62}


def test_terminate_ends_a_run_until_it_is_cleared(load):
    session, options = load(LOOP), glowplug.RunOptions()
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    for feed in (FOREVER, {"x": A, "turns": 1}):
        with pytest.raises(glowplug.Terminated):
            session.run(None, feed, options)
    options.terminate = False
    assert_same(session.run(None, {"x": A, "turns": 3}, options)[0], -A)


def test_ctrl_c_ends_an_endless_loop(load):
    session = load(LOOP)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        session.run(None, FOREVER)
    assert_same(session.run(None, {"x": A, "turns": 3})[0], -A)


def test_run_async_reports_results_and_errors(load):
    session, answers = load(SUBTRACT), queue.Queue()
    session.run_async(None, FEED, lambda *answer: answers.put(answer), "first")
    [difference], *rest = answers.get(timeout=60)
    assert_same(difference, A - B)
    assert rest == ["first", ""]
    session.run_async(None, {"a": A}, lambda *answer: answers.put(answer), None)
    assert "'b' is missing" in answers.get(timeout=60)[2]


def test_a_warm_session_compiles_nothing_more(load):
    session = load(SUBTRACT)
    session.warm_up(FEED)
    compiles = session.get_counters()["compiles"]
    session.trim()
    assert_same(session.run(None, FEED)[0], A - B)
    assert session.get_counters()["compiles"] == compiles == 1


def test_metadata_is_onnxruntime_s():
    model = onnx.load_from_string(
        model_bytes("g (float[1] x, float[1] w) => (float[1] y) <float[1] w = {1}> { y = Add(x, w) }")
    )
    model.producer_name, model.domain, model.model_version = "maker", "org.example", 7
    model.doc_string, model.graph.doc_string = "about the model", "about the graph"
    onnx.helper.set_model_props(model, {"character": "é\n字"})
    fields = [name for name in dir(onnxruntime.ModelMetadata) if not name.startswith("_")]

    def describe(runtime):
        session = runtime.InferenceSession(model.SerializeToString(), providers=[CPU])
        overridable = [(port.name, port.type, port.shape) for port in session.get_overridable_initializers()]
        return overridable, [getattr(session.get_modelmeta(), name) for name in fields]

    assert describe(glowplug) == describe(onnxruntime)


def test_profiling_writes_runs_and_kernels():
    options = glowplug.SessionOptions(enable_profiling=True, profile_file_prefix="trace")
    sessions = [glowplug.InferenceSession(model_bytes(SUBTRACT), options) for _ in range(2)]
    for _ in range(3):
        sessions[0].run(None, FEED)
    first, second = (Path(session.end_profiling()) for session in sessions)
    assert first != second and first.match("trace_*.json")
    events = json.loads(first.read_text())
    assert [event["name"] for event in events].count("model_run") == 3
    assert [event["args"]["op_name"] for event in events if event["cat"] == "Node"] == ["Sub"]
    assert sessions[0].end_profiling() == ""


class Labelled(glowplug.InferenceSession):
    label = None


@pytest.mark.parametrize("source", [save_model, model_bytes])
def test_a_pickle_keeps_the_model_the_options_and_the_class(source, monkeypatch):
    options = glowplug.SessionOptions(intra_op_num_threads=1)
    session = Labelled(source(SUBTRACT), options, [(CPU, {"optimize": False})])
    session.label, options.intra_op_num_threads = "mine", 2
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    copy = pickle.loads(pickle.dumps(session))
    assert (type(copy), copy.label, copy.get_session_options().intra_op_num_threads) == (Labelled, "mine", 1)
    assert copy.get_provider_options() == {CPU: {"optimize": "False"}}
    assert_same(copy.run(None, FEED)[0], A - B)


def test_a_stream_s_address_is_not_pickled():
    session = glowplug.InferenceSession(model_bytes(SUBTRACT), providers=[(CPU, {"user_compute_stream": 4096})])
    with pytest.raises(TypeError, match="user_compute_stream"):
        pickle.dumps(session)


CLIENT = """
import glowplug
glowplug.as_onnxruntime()
glowplug.as_onnxruntime()
import onnxruntime
from onnxruntime import InferenceSession
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
assert (InferenceSession, InvalidArgument) == (glowplug.InferenceSession, glowplug.InvalidArgument)
assert tuple(map(int, onnxruntime.__version__.split(".")[:2])) >= (1, 24)
print(InferenceSession("model.onnx", onnxruntime.SessionOptions()).run(None, {"a": [[3, 2, 1]], "b": [[1, 1, 1]]})[0])
"""


def test_stands_in_where_onnxruntime_is_not_installed():
    save_model(SUBTRACT)
    hide = "import sys; sys.modules['onnxruntime'] = None"
    assert run_python(hide + CLIENT) == "[[2. 1. 0.]]\n"


def test_onnxruntime_s_own_tools_go_on_using_it():
    save_model(SUBTRACT)
    tool = """
from pathlib import Path
from onnxruntime.quantization.quant_utils import optimize_model
optimize_model(Path("model.onnx"), Path("optimized.onnx"))
"""
    assert run_python(CLIENT + tool) == "[[2. 1. 0.]]\n"
    assert np.array_equal(glowplug.InferenceSession("optimized.onnx").run(None, FEED)[0], A - B)
