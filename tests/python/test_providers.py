import os
import re

import pytest

import glowplug
from glowplug import _nvrtc
from support import CPU, GPU, HAS_GPU, PROVIDERS, SUBTRACT, assert_mentions, model_bytes, needs_gpu, without_gpu

MODEL = model_bytes(SUBTRACT)
TENSORRT, CUDA = "TensorrtExecutionProvider", "CUDAExecutionProvider"


def providers_in_use(*arguments, **keywords):
    return glowplug.InferenceSession(MODEL, *arguments, **keywords).get_providers()


@pytest.mark.parametrize("providers", [None, []])
def test_the_default_is_the_best_that_works(providers):
    assert providers_in_use(providers=providers) == glowplug.get_available_providers()
    assert glowplug.get_device() == ("GPU" if HAS_GPU else "CPU")


def test_the_first_provider_takes_the_model(device):
    assert providers_in_use(providers=[PROVIDERS[device], CPU, GPU])[0] == PROVIDERS[device]


@without_gpu
def test_a_missing_gpu_is_an_error_with_its_cause():
    with pytest.raises(glowplug.DeviceError, match=r"driver|NVRTC|GPU"):
        providers_in_use(providers=[GPU])


@without_gpu
@pytest.mark.parametrize("name", [GPU, TENSORRT, CUDA])
def test_a_missing_gpu_is_a_warning_where_the_cpu_is_listed(name, capfd):
    assert providers_in_use(providers=[name, CPU]) == [CPU]
    assert re.search("warning: running on the CPU.*(driver|NVRTC)", capfd.readouterr().err)


@needs_gpu
def test_the_gpu_answers_to_the_caller_s_names():
    assert glowplug.get_available_providers() == [GPU, TENSORRT, CUDA, CPU]
    session = glowplug.InferenceSession(MODEL, providers=[(TENSORRT, {"trt_fp16_enable": True}), CUDA])
    assert session.get_provider_options() == {
        TENSORRT: {"trt_fp16_enable": "True", "device_id": "0"},
        CUDA: {"device_id": "0"},
        CPU: {},
    }
    session.set_providers([CPU, CUDA])
    assert session.get_providers() == [CPU]


def test_a_failed_change_of_providers_changes_nothing():
    session = glowplug.InferenceSession(MODEL, providers=[(CPU, {"threads": 1})])
    with pytest.raises(glowplug.InvalidArgument):
        session.set_providers(["OtherExecutionProvider"])
    assert session.get_provider_options() == {CPU: {"threads": "1"}}


@pytest.mark.parametrize("options", [{"threads": 1}, {"threads": "1", "optimize": False}, {"optimize": 1}])
def test_options_are_passed_as_text(options):
    assert providers_in_use(providers=[(CPU, options)]) == providers_in_use(None, [CPU], [options]) == [CPU]


@pytest.mark.parametrize(
    ("providers", "provider_options", "words"),
    [
        (["ROCMExecutionProvider", CPU], None, ["'ROCMExecutionProvider'", GPU]),
        (CPU, None, ["must be a list"]),
        ([(CPU, "fast")], None, ["(name, options)"]),
        ([CPU], [{}, {}], ["one dict for each"]),
        ([(CPU, {})], [{}], ["only names"]),
        ([(CPU, {"device": "gpu"})], None, ["'device'"]),
        ([CPU], [{"thread": 1}], ["'thread'", "'threads'"]),
        ([(GPU, {"precision": "fp17"}), CPU], None, ["fp17", "fp16"]),
    ],
)
def test_refuses_a_bad_list(providers, provider_options, words):
    with pytest.raises(ValueError) as caught:
        providers_in_use(None, providers, provider_options)
    assert_mentions(caught.value, *words)


def test_session_options_map_to_options():
    options = glowplug.SessionOptions()
    options.intra_op_num_threads = 2
    options.graph_optimization_level = glowplug.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_cpu_mem_arena = False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("glowplug.device", "cpu")
    assert options.to_entries().items() >= {"glowplug.threads": "2", "glowplug.optimize": "False"}.items()
    assert providers_in_use(options) == [CPU]


def test_session_options_refuse_what_they_cannot_do():
    with pytest.raises(AttributeError, match="optimized_model_filepath"):
        glowplug.SessionOptions().optimized_model_filepath = "out.onnx"


def test_finds_nvrtc_in_its_wheel_after_the_user_s_folder(tmp_path, monkeypatch):
    folder = tmp_path / "nvidia" / "cu13" / "lib"
    folder.mkdir(parents=True)
    (folder / "libnvrtc.so.13").touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("GLOWPLUG_NVRTC_DIR", "/my/cuda/lib")
    _nvrtc.publish()
    assert os.environ["GLOWPLUG_NVRTC_DIR"].split(":")[:2] == ["/my/cuda/lib", str(folder)]
