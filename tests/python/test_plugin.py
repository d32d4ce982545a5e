"""Glowplug as an execution provider inside stock ONNX Runtime."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest

import glowplug
from support import (
    CPU,
    GPU,
    LOOK_UP,
    ONNX_CASES,
    PROVIDERS,
    SUBTRACT,
    assert_same,
    model_bytes,
    needs_gpu,
    needs_onnx_cases,
    program,
    random_floats,
    save_model,
    without_gpu,
)

A, B = random_floats(2, 3), random_floats(2, 3, seed=1)
DIAMOND = """g (float[n,3] x) => (float[n,3] y) <float[3] w = {1, 2, 3}> {
    [scale] a = Mul(x, w)  [squash] b = Tanh(a)  [join] c = Add(a, b)  [flip] y = Neg(c)
}"""
LOOP = """g (float[2,3] x, int64 turns) => (float[?,3] y) <float[3] w = {1, 2, 3}> {
    y = Loop(turns, "", x) <body = b (int64 i, bool c, float[?,3] v) => (bool go, float[?,3] longer) {
        go = Identity(c)  more = Mul(x, w)  longer = Concat<axis=0>(v, more)
    }>
}"""


@pytest.fixture(scope="module", autouse=True)
def _registered():
    glowplug.register_with_onnxruntime()
    glowplug.register_with_onnxruntime()


def inside_ort(model, settings, profiled=False):
    options = ort.SessionOptions()
    options.enable_profiling = profiled
    model = model_bytes(model) if isinstance(model, str) else model
    session = ort.InferenceSession(model, options, [(GPU, settings)], enable_fallback=False)
    assert session.get_providers()[0] == GPU
    return session


def check(model, feed, settings):
    """Compares with ONNX Runtime alone. Gives the operators that it kept, and the number of our partitions."""
    session = inside_ort(model, settings, profiled=True)
    alone = ort.InferenceSession(session._model_bytes, providers=[CPU])
    for got, want in zip(session.run(None, feed), alone.run(None, feed), strict=True):
        if want.dtype.kind == "f":
            np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6, strict=True)
        else:
            assert_same(got, want)
    events = json.loads(Path(session.end_profiling()).read_text())
    ran = {event["name"]: event["args"] for event in events if "provider" in event["args"]}
    ran = [node for node in ran.values() if not node["op_name"].startswith("Memcpy")]
    return {node["op_name"] for node in ran if node["provider"] == CPU}, sum(node["provider"] == GPU for node in ran)


@pytest.mark.parametrize(
    ("settings", "kept", "partitions"),
    [
        ({}, set(), 1),
        ({"op_types_to_exclude": "Tanh, "}, {"Tanh"}, 2),
        ({"nodes_to_exclude": "flip"}, {"Neg"}, 1),
        ({"trt_op_types_to_exclude": "Tanh", "trt_min_subgraph_size": 2}, {"Mul", "Tanh"}, 1),
    ],
)
def test_claims_what_is_not_excluded(device, settings, kept, partitions):
    assert check(DIAMOND, {"x": A}, settings | {"device": device}) == (kept, partitions)


def test_leaves_other_operators_and_strings_to_onnxruntime(device):
    text = """<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
    g (string[2] words) => (float[2] y) {
        seeds = com.microsoft.MurmurHash3(words)  numbers = Cast<to=1>(seeds)  y = Log(numbers)
    }"""
    model = onnx.parser.parse_model(text).SerializeToString()
    assert check(model, {"words": np.array(["a", "b"])}, {"device": device}) == ({"MurmurHash3"}, 1)


def test_runs_inside_onnxruntime_s_loops(device):
    kept, partitions = check(LOOP, {"x": A, "turns": np.array(3)}, {"device": device})
    assert (kept, partitions) == ({"Loop"}, 1)


def test_passes_attributes_absent_inputs_and_sizes_from_data(device):
    graph = """g (float[n,3] x, int64[1] size, float[1] w) => (float[3,n] y, int64[2,?] where, float[?] filled)
        <float top = {0.5}, float[1] w = {2}> {
        low = Clip(x, "", top)  leaky = LeakyRelu<alpha=0.25>(low)  turned = Transpose<perm=[1,0]>(leaky)
        y = Mul(turned, w)  positive = Relu(x)  where = NonZero(positive)
        filled = ConstantOfShape<value=float[1] {7}>(size)
    }"""
    for feed in ({"x": A, "size": np.array([2])}, {"x": A[:0], "size": np.array([0]), "w": np.float32([5])}):
        assert check(graph, feed, {"device": device}) == (set(), 1)


def test_can_be_chosen_by_its_device(device):
    options = ort.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    first = next(entry for entry in ort.get_ep_devices() if entry.ep_name == GPU)
    options.add_provider_for_devices([first], {"device": device})
    assert_same(ort.InferenceSession(model_bytes(SUBTRACT), options).run(None, {"a": A, "b": B})[0], A - B)


def test_errors_name_the_cause_and_the_session_goes_on(device):
    session = inside_ort(LOOK_UP, {"device": device})
    with pytest.raises(Exception, match=r"lookup.*7"):
        session.run(None, {"ids": np.array([[7]])})
    assert session.run(None, {"ids": np.array([[2]])})[0] == 30
    with pytest.raises(Exception, match="the nearest is 'precision'"):
        inside_ort(LOOK_UP, {"device": device, "precisoin": "fp16"})


def test_threads_share_a_session(device):
    session = inside_ort(SUBTRACT, {"device": device})

    def work(seed):
        for size in range(1, 10):
            a = random_floats(size, 3, seed=seed)
            assert_same(session.run(None, {"a": a, "b": a * 3})[0], a - a * 3)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


@without_gpu
def test_a_missing_card_is_an_error_with_its_cause():
    with pytest.raises(Exception, match=r"no GPU that works.*(driver|NVRTC)"):
        inside_ort(SUBTRACT, {})


@needs_gpu
@pytest.mark.parametrize("engine", ["gpu", "cpu"])
def test_binds_gpu_memory(engine):
    session = inside_ort(SUBTRACT, {"device": engine})
    binding = session.io_binding()
    resident = glowplug.OrtValue.ortvalue_from_numpy(A, "cuda")
    binding.bind_input("a", "cuda", 0, np.float32, [2, 3], resident.data_ptr())
    binding.bind_cpu_input("b", B)
    binding.bind_output("difference", "cuda")
    session.run_with_iobinding(binding)
    assert binding.get_outputs()[0].device_name() == "cuda"
    assert_same(binding.copy_outputs_to_cpu()[0], A - B)


@needs_gpu
def test_an_output_may_be_bound_to_an_input_s_gpu_memory():
    graph = """g (float[1,2] x) => (float[1,2] y) <float[2,2] w = {300, 0, 0, 1}> {
        a = MatMul(x, w)  r = Relu(a)  y = MatMul(r, w)
    }"""
    session = inside_ort(graph, {"precision": "fp16"})
    binding = session.io_binding()
    resident = glowplug.OrtValue.ortvalue_from_numpy(np.float32([[512, 1]]), "cuda")
    binding.bind_input("x", "cuda", 0, np.float32, [1, 2], resident.data_ptr())
    binding.bind_output("y", "cuda", 0, np.float32, [1, 2], resident.data_ptr())
    session.run_with_iobinding(binding)  # overflows, so the input is read a second time
    assert resident.numpy().tolist() == [[512 * 90000, 1]]


def profile(shapes):
    return {f"trt_profile_{bound}_shapes": shapes for bound in ("min", "opt", "max")}


def test_a_profile_applies_to_the_partitions_whose_inputs_it_names(device, capfd):
    settings = {"device": device, "op_types_to_exclude": "Tanh"}
    check(DIAMOND, {"x": A}, settings | profile("x:2x3,a:2x3,b:2x3"))
    assert "first call" not in capfd.readouterr().err
    check(DIAMOND, {"x": A}, settings | profile("x:2x3,a:2x3"))
    assert capfd.readouterr().err.count("must each give the shape of 'b'") == 1


def compile_in_ort(graph, settings, embed=0):
    options = ort.SessionOptions()
    options.add_session_config_entry("ep.context_enable", "1")
    options.add_session_config_entry("ep.context_embed_mode", str(embed))
    if settings["device"] == "cpu":
        settings = settings | {"context_archs": "sm_80"}
    ort.InferenceSession(save_model(graph), options, [(GPU, settings)], enable_fallback=False)
    Path("model.onnx").unlink()
    return "model_ctx.onnx"


def run_compiled(path, device, feed):
    settings = {"device": device, "gpu_nvrtc": False, "strict": True, "op_types_to_exclude": "Tanh"}
    return ort.InferenceSession(path, providers=[(GPU, settings)], enable_fallback=False).run(None, feed)


@pytest.mark.usefixtures("with_nvrtc")
@pytest.mark.parametrize("embed", [0, 1])
def test_writes_and_reads_a_context_node_for_each_partition(device, embed):
    settings = {"device": device, "op_types_to_exclude": "Tanh"} | profile("x:2x3,a:2x3,b:2x3")
    path = compile_in_ort(DIAMOND, settings, embed)
    assert sorted(node.op_type for node in onnx.load(path).graph.node) == ["EPContext", "EPContext", "Tanh"]
    assert len(list(Path().glob("*.bin"))) == (0 if embed else 2)
    scaled = A * [1, 2, 3]
    np.testing.assert_allclose(run_compiled(path, device, {"x": A})[0], -scaled - np.tanh(scaled), rtol=1e-5)
    with pytest.raises(glowplug.Unsupported, match="with the plugin"):
        glowplug.InferenceSession(path)


@pytest.mark.usefixtures("with_nvrtc")
def test_compiled_models_pass_between_the_plugin_and_our_own_session(device):
    graph = """g (float[2,3] unused, float[2,3] b, float[2,3] a) => (float[2,3] sum, float[2,3] difference) {
        difference = Sub(a, b)  sum = Add(a, b)
    }"""
    feed = {"unused": A, "b": B, "a": A}
    session = glowplug.InferenceSession(compile_in_ort(graph, {"device": device}), providers=[PROVIDERS[device]])
    assert_same(session.run(None, {port.name: feed[port.name] for port in session.get_inputs()}), [A + B, A - B])
    assert session.get_inputs()[-1].shape == [2, 3]
    program("compile", save_model(graph), "-o", "own.onnx", *(["--arch=sm_80"] if device == "cpu" else []))
    assert_same(run_compiled("own.onnx", device, feed), [A + B, A - B])


@pytest.mark.usefixtures("with_nvrtc")
def test_a_loop_s_body_is_left_out_of_a_compiled_model():
    graph = LOOP.replace('y = Loop(turns, "", x)', 'n = Neg(x)  y = Loop(turns, "", n)').replace("(x, w)", "(x, x)")
    path = compile_in_ort(graph, {"device": "cpu"})
    assert_same(run_compiled(path, "cpu", {"x": A, "turns": np.array(1)})[0], np.vstack([-A, A * A]))


def test_compiling_names_the_shape_that_it_lacks():
    with pytest.raises(Exception, match="must each give the shape of 'x'"):
        compile_in_ort(DIAMOND, {"device": "cpu"})


def failure_of(case, make_session):
    """Why one of ONNX's cases does not give its stored outputs, if it does not."""
    try:
        session = make_session((case / "model.onnx").read_bytes())
        inputs, outputs = (
            sorted(case.glob(f"test_data_set_0/{kind}_*.pb"), key=lambda path: (len(path.name), path))
            for kind in ("input", "output")
        )
        feed = {
            port.name: onnx.numpy_helper.to_array(onnx.load_tensor(path))
            for port, path in zip(session.get_inputs(), inputs, strict=True)
        }
        for got, path in zip(session.run(None, feed), outputs, strict=True):
            want = onnx.numpy_helper.to_array(onnx.load_tensor(path))
            np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-7, strict=True)
    except Exception as error:
        return str(error) or repr(error)
    return None


@needs_onnx_cases
def test_passes_the_node_cases_that_onnxruntime_passes(device):
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    claimed = []

    def alone(model):
        return ort.InferenceSession(model, options, [CPU])

    def with_plugin(model):
        session = ort.InferenceSession(model, options, [(GPU, {"device": device, "threads": 1})], enable_fallback=False)
        claimed.append(any(part.ep_name == GPU for part in session.get_provider_graph_assignment_info()))
        return session

    cases = [case for case in sorted((ONNX_CASES / "node").iterdir()) if failure_of(case, alone) is None]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        failures = list(pool.map(lambda case: failure_of(case, with_plugin), cases))
    assert {case.name: failure for case, failure in zip(cases, failures, strict=True) if failure} == {}
    assert sum(claimed) > 1300
