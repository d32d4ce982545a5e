"""What docs/untrusted-models.md promises."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

import glowplug
from support import (
    CPU,
    HEADER,
    LOOK_UP,
    PROVIDERS,
    assert_mentions,
    assert_same,
    model_bytes,
    program,
    random_floats,
    run_python,
)

WEIGHTS = random_floats(4)
X = np.ones(4, np.float32)


def save_with_external_data(path, location, **entries):
    model = onnx.load_from_string(model_bytes("g (float[4] x) => (float[4] y) { y = Mul(x, w) }"))
    tensor = model.graph.initializer.add(name="w", data_type=onnx.TensorProto.FLOAT, dims=[4], data_location=1)
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(model.SerializeToString())
    return path


@pytest.mark.parametrize("location", ["../outside", "sub/../../outside", "{here}/outside", "link", "up/outside", "sub"])
def test_external_data_cannot_leave_the_folder(location):
    path = save_with_external_data("folder/model.onnx", location.format(here=Path.cwd()))
    WEIGHTS.tofile("outside")
    Path("folder/sub").mkdir()
    Path("folder/link").symlink_to("../outside")
    Path("folder/up").symlink_to("..")
    with pytest.raises(glowplug.InvalidModel, match="inside the model's folder"):
        glowplug.InferenceSession(path)


@pytest.mark.parametrize("entries", [{"offset": 1}, {"offset": -1}, {"offset": 2**64 - 1}, {"length": 17}])
def test_external_data_cannot_leave_its_file(entries):
    WEIGHTS.tofile("weights")
    with pytest.raises(glowplug.InvalidModel, match="offset"):
        glowplug.InferenceSession(save_with_external_data("model.onnx", "weights", **entries))


def test_follows_the_links_of_a_hugging_face_cache():
    save_with_external_data("blobs/0a", "model.onnx_data")
    WEIGHTS.tofile("blobs/0b")
    snapshot = Path("snapshots/1c/onnx")
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../../blobs/0a")
    (snapshot / "model.onnx_data").symlink_to("../../../blobs/0b")
    assert_same(glowplug.InferenceSession(snapshot / "model.onnx").run(None, {"x": X})[0], WEIGHTS)


@pytest.mark.usefixtures("with_nvrtc")
def test_no_name_reaches_a_kernel_s_source():
    Path("model.onnxtxt").write_text(
        HEADER
        + """marked (float[marked_n,4] marked_x) => (float[marked_n,1] marked_y) <float[4,1] marked_w = {1, 2, 3, 4}> {
            [marked_1] marked_a = Softmax(marked_x)  [marked_2] marked_y = MatMul(marked_a, marked_w)
        }"""
    )
    options = ["gpu_arch=sm_80", "gpu_build_only=true", "cache_dir=cache"]
    program("explain", "model.onnxtxt", "--shapes=marked_x:2x4", *(f"--option={option}" for option in options))
    entries = [path.read_bytes() for path in Path("cache").iterdir()]  # each holds its source
    assert [(b"#include" in entry, b"marked" in entry) for entry in entries] == [(True, False)] * 2


def nested_ifs(depth):
    nodes = "v0 = Neg(x)"
    for i in range(depth):
        arms = (
            f"then_branch = t () => (float[4] v{i}) {{ {nodes} }}, else_branch = e () => (float[4] o) {{ o = Abs(x) }}"
        )
        nodes = f"v{i + 1} = If(c) <{arms}>"
    return f"{HEADER} g (bool c, float[4] x) => (float[4] v{depth}) {{ {nodes} }}".encode()


def with_functions(bodies):
    imports = 'opset_import: ["" : 21, "local" : 1]'
    functions = (f'<domain: "local", {imports}> f{i} (a) => (b) {{ {body} }}' for i, body in enumerate(bodies))
    return f"<ir_version: 10, {imports}> g (float[4] x) => (float[4] y) {{ y = local.f0(x) }} {''.join(functions)}"


def doubling_calls(depth, last="b = Neg(a)"):
    return with_functions([*(f"m = local.f{i + 1}(a)  b = local.f{i + 1}(m)" for i in range(depth)), last])


def on_sizes(step, count):
    steps = "".join(step.format(old=f"s{i}", new=f"s{i + 1}") for i in range(count))
    return f"""{HEADER} g (float[n] x) => (int64[1] s{count}) <int64[1] two = {{2}}, int64[1] three = {{3}}> {{
        s0 = Shape(x) {steps}
    }}"""


def ones(count):
    return ",".join("1" * count)


BEYOND_LIMITS = {
    "subgraphs": (nested_ifs(31).decode(), "nested over 30"),
    "brackets": (f"{HEADER} g ({'seq(' * 10**6}", "nested over 100"),
    "recursion": (with_functions(["b = local.f0(a)"]), "nested over 30"),
    "calls": (doubling_calls(28), "over 1000000 nodes"),
    "bytes": (doubling_calls(16, f"b = Constant<value_ints = [{ones(10**5)}]>()"), "expand to over"),
    "declared-rank": (f"{HEADER} g (float[{ones(33)}] x) => (float y) {{ y = Neg(x) }}", "33 axes"),
    "computed-rank": (
        f"{HEADER} g (float[4] x) => (float[] y) <int64[999] s = {{{ones(998)},4}}> {{ y = Reshape(x, s) }}",
        "999 axes",
    ),
    "long-formula": (on_sizes(" {new} = Mul({old}, {old})", 64), "formula of a size"),
    "deep-formula": (on_sizes(" {old}a = Div({old}, two)  {new} = Mul({old}a, three)", 5000), "formula of a size"),
}

UNDER_A_CAP = """
import resource
import numpy as np
import glowplug

def cap_memory(more):
    size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (size + more, resource.RLIM_INFINITY))

def load(path):
    return glowplug.InferenceSession(path, providers=[("CPUExecutionProvider", {"threads": 1})])
"""


@pytest.mark.parametrize("name", BEYOND_LIMITS)
def test_a_model_beyond_a_limit_is_refused_in_little_memory(name):
    text, words = BEYOND_LIMITS[name]
    Path("model.onnxtxt").write_text(text)
    script = """
cap_memory(200 << 20)
try:
    load("model.onnxtxt").run(None, {"x": np.ones(4, np.float32)})
except glowplug.Unsupported as error:
    print(error)
"""
    assert_mentions(run_python(UNDER_A_CAP + script), words, "limit")


def test_a_model_at_the_limits_runs(device, load):
    text = nested_ifs(30)
    for model in (text, onnx.parser.parse_model(text.decode()).SerializeToString()):
        session = glowplug.InferenceSession(model, providers=[PROVIDERS[device]])
        assert_same(session.run(None, {"c": True, "x": X})[0], -X)
    x = random_floats(2, *[1] * 29, 3, 4)
    session = load("g (float[] x) => (float[] y) { t = Transpose(x)  y = Neg(t) }")
    assert_same(session.run(None, {"x": x})[0], -x.T)


@pytest.mark.parametrize("op_type", ["Identity", "Softmax"])
def test_a_long_chain_runs(op_type):
    nodes = [helper.make_node(op_type, [f"v{i}"], [f"v{i + 1}"]) for i in range(20_000)]
    ports = ([helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [4])] for name in ("v0", "v20000"))
    model = helper.make_model(helper.make_graph(nodes, "g", *ports), opset_imports=[helper.make_opsetid("", 21)])
    session = glowplug.InferenceSession(model.SerializeToString(), providers=[CPU])
    np.testing.assert_allclose(session.run(None, {"v0": X / 4})[0], X / 4, rtol=1e-6)


SPREAD = """g (float[1] x, int64[1] count) => (float[n] all, float[1] last) <int64 axis = {0}, int64[1] end = {-1}> {
    ones = Expand(x, count)  all = CumSum(ones, axis)  last = Gather(all, end)
}"""


def test_a_call_that_needs_too_much_memory_fails_and_the_session_lives_on(load):
    session = load(SPREAD)
    for count in (2**42, 2**61, 2**63 - 1):
        with pytest.raises((glowplug.Error, MemoryError)):
            session.run(None, {"x": X[:1], "count": [count]})
        assert session.run(["last"], {"x": X[:1], "count": [5]})[0] == 5


def test_a_call_that_reaches_a_memory_cap_works_once_it_is_lifted():
    Path("model.onnx").write_bytes(model_bytes(SPREAD))
    script = """
session = load("model.onnx")
feed = {"x": np.ones(1, np.float32), "count": [2**24]}
cap_memory(32 << 20)
try:
    session.run(None, feed)
except (glowplug.Error, MemoryError):
    cap_memory(1 << 30)
    print(session.run(["last"], feed)[0][0])
"""
    assert float(run_python(UNDER_A_CAP + script)) == 2**24


@pytest.mark.parametrize("line_end", ["\n", "\r\n", " \t\r\n\r\n"])
def test_a_text_model_reads_the_same_as_any_editor_saves_it(line_end):
    text = f'\ufeff\n# a comment (with a "\n{HEADER}{LOOK_UP}\n'.replace("\n", line_end)
    Path("model.onnxtxt").write_bytes(text.encode())
    assert glowplug.InferenceSession("model.onnxtxt").run(None, {"ids": [[2, 0]]})[0].tolist() == [[30, 10]]
