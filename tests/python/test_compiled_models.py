"""Compiled models as files, and starts in new processes. tests/unit/session has those that need only a card."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import glowplug
from support import (
    CPU,
    GPU,
    PROVIDERS,
    SUBTRACT,
    assert_refused,
    assert_same,
    model_bytes,
    needs_gpu,
    program,
    random_floats,
    run_python,
    save_model,
)

pytestmark = pytest.mark.usefixtures("with_nvrtc")

X, WEIGHTS = random_floats(2, 64), random_floats(2, 64, seed=1)
NO_CARD = ("--arch=sm_90,sm_80", "--option=gpu_build_only=true")


def save_with_weights(weights=WEIGHTS, external=False):
    model = onnx.load_from_string(model_bytes("g (float[2,64] x) => (float[2,64] y) { y = Add(x, w) }"))
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.helper.set_model_props(model, {"labels": "cat,dog"})
    onnx.save(model, "model.onnx", save_as_external_data=external, location="weights", size_threshold=0)
    return "model.onnx"


def result_of(model, device="cpu", **options):
    return glowplug.InferenceSession(model, providers=[(PROVIDERS[device], options)]).run(None, {"x": X})[0]


def set_attribute(path, name, value):
    model = onnx.load(path)
    next(each for each in model.graph.node[0].attribute if each.name == name).s = value.encode()
    onnx.save(model, path)


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("flags", [[], ["--embed"]])
def test_runs_elsewhere_without_its_original(device, external, flags):
    Path("out").mkdir()
    assert "out/model_ctx.onnx" in program(
        "compile", save_with_weights(external=external), "-o", "out", *NO_CARD, *flags
    )
    assert len(list(Path("out").iterdir())) == (1 if flags else 2)
    Path("model.onnx").unlink()
    Path("weights").unlink(missing_ok=True)
    path = Path("out").rename("moved") / "model_ctx.onnx"
    onnx.checker.check_model(path)
    assert_same(result_of(path, device), X + WEIGHTS)
    assert_same(result_of(path.read_bytes(), device, context_file=path), X + WEIGHTS)
    assert glowplug.InferenceSession(path).get_modelmeta().custom_metadata_map == {"labels": "cat,dog"}


def test_a_stripped_one_takes_the_weights_that_its_original_has_now(device):
    program("compile", save_with_weights(), "--strip-weights", "--embed", *NO_CARD)
    assert WEIGHTS[0, :4].tobytes() not in Path("model_ctx.onnx").read_bytes()
    assert_same(result_of("model_ctx.onnx", device), X + WEIGHTS)
    Path("originals").mkdir()
    shutil.move(save_with_weights(WEIGHTS * 2), "originals")
    assert_same(result_of("model_ctx.onnx", device, trt_onnx_model_folder_path="originals"), X + WEIGHTS * 2)
    assert_refused(["run", "model_ctx.onnx"], "model.onnx")


def test_onnxruntime_s_settings_write_one():
    options = glowplug.SessionOptions()
    for key, value in {"enable": "1", "file_path": "first.onnx", "embed_mode": "1"}.items():
        options.add_session_config_entry(f"ep.context_{key}", value)
    glowplug.InferenceSession(save_with_weights(), options, [(CPU, {"context_archs": "sm_80"})])
    result_of(
        "model.onnx", trt_dump_ep_context_model=True, trt_ep_context_file_path="second.onnx", context_archs="sm_80"
    )
    assert [path.name for path in Path().glob("*.bin")] == ["second.onnx.bin"]
    assert_same(result_of("first.onnx"), result_of("second.onnx"))


@pytest.mark.parametrize(
    ("attribute", "flag"), [("ep_cache_context", "--strict"), ("onnx_model_filename", "--strip-weights")]
)
def test_a_path_cannot_leave_the_model_s_folder(attribute, flag):
    Path("inner").mkdir()
    program("compile", save_with_weights(), "-o", "inner/fast.onnx", flag, *NO_CARD)
    outside = Path("model.onnx" if flag == "--strip-weights" else shutil.copy("inner/fast.onnx.bin", ".")).resolve()
    Path("inner/link").symlink_to(outside)
    for path in (f"../{outside.name}", str(outside), "link"):
        set_attribute("inner/fast.onnx", attribute, path)
        assert_refused(["run", "inner/fast.onnx"], path, "inside the model's folder")


def test_a_side_file_that_is_wrong_is_named_as_such():
    program("compile", save_with_weights(WEIGHTS * 2), "-o", "other.onnx", *NO_CARD)
    program("compile", save_with_weights(), "-o", "fast.onnx", *NO_CARD)
    whole = Path("fast.onnx.bin").read_bytes()
    for contents, words in [
        (Path("other.onnx.bin").read_bytes(), "another compiled model"),
        (whole[:-100], "truncated"),
        (b"G" * 100, "damaged"),
        (whole[:8] + b"\2" + whole[9:], "format 2"),
    ]:
        Path("fast.onnx.bin").write_bytes(contents)
        assert_refused(["run", "fast.onnx"], "fast.onnx", words)


def test_compiling_refuses_what_it_cannot_do_and_loses_nothing():
    model = save_model(SUBTRACT)
    shapes = "--shapes=a:2x3,b:2x3"
    assert_refused(["compile", model, *NO_CARD], "--shapes", "'a'")
    assert_refused(["compile", model, shapes, "--device=cpu"], "--arch")
    assert_refused(["compile", model, shapes, "--arch=hopper"], "hopper")
    assert_refused(["compile", model, shapes, "-o", "nowhere/fast.onnx", *NO_CARD], "no folder", "nowhere")
    assert_refused(["compile", model, shapes, "-o", f"./{model}", *NO_CARD], "overwrite")
    assert list(Path().iterdir()) == [Path(model)]
    assert Path(model).read_bytes() == model_bytes(SUBTRACT)
    program("compile", model, shapes, *NO_CARD)
    assert_refused(["compile", "model_ctx.onnx", *NO_CARD], "compiled already")


@needs_gpu
def test_only_the_first_process_compiles_on_the_gpu(monkeypatch):
    monkeypatch.setenv("GLOWPLUG_CACHE_DIR", "cache")
    shutil.copy(save_with_weights(), "moved.onnx")
    np.save("x.npy", X)
    script = f"""import glowplug, numpy, pathlib
session = glowplug.InferenceSession({{}}, providers=["{GPU}"])
session.run(None, dict(x=numpy.load("x.npy")))
print(session.get_counters()["kernels_compiled"])"""
    forms = [
        "'model.onnx'",
        "'model.onnx'",
        "pathlib.Path('model.onnx').read_bytes()",
        "'moved.onnx'",
        "'./moved.onnx'",
    ]
    assert [int(run_python(script.format(form))) for form in forms] == [1, 0, 0, 0, 0]


@needs_gpu
@pytest.mark.parametrize("compiled_length", [2, 16])
def test_a_recurrence_runs_any_length_on_the_gpu_without_nvrtc(compiled_length):
    graph = """g (float[n,1,2] x) => (float[n,1,1,1] y) <float[1,1,2] w = {1, -2}, float[1,1,1] r = {0.5}> {
        y = RNN<hidden_size = 1>(x, w, r)
    }"""
    program("compile", save_model(graph), "-o", "fast.onnx", f"--shapes=x:{compiled_length}x1x2")
    session = glowplug.InferenceSession("fast.onnx", providers=[(GPU, {"gpu_nvrtc": False, "strict": True})])
    feed = {"x": random_floats(11, 1, 2)}
    [expected] = glowplug.InferenceSession("model.onnx", providers=[CPU]).run(None, feed)
    np.testing.assert_allclose(session.run(None, feed)[0], expected, atol=1e-6)
