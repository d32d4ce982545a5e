import warnings

import pytest

import glowplug
from glowplug import _nvrtc
from support import CPU, GPU, HAS_GPU, PROVIDERS, SUBTRACT, assert_mentions, model_bytes, without_gpu

MODEL = model_bytes(SUBTRACT)


def providers_in_use(*arguments, **keywords):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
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
def test_a_missing_gpu_is_a_warning_where_the_cpu_is_listed():
    with pytest.warns(UserWarning, match="runs on the CPU: .+") as caught:
        session = glowplug.InferenceSession(MODEL, providers=[(GPU, {"precision": "fp16"}), CPU])
    assert session.get_providers() == [CPU]
    assert caught[0].filename == __file__


@pytest.mark.parametrize("options", [{"threads": 1}, {"threads": "1", "optimize": False}, {"optimize": 1}])
def test_options_are_passed_as_text(options):
    assert providers_in_use(providers=[(CPU, options)]) == providers_in_use(None, [CPU], [options]) == [CPU]


@pytest.mark.parametrize(
    ("providers", "provider_options", "words"),
    [
        (["CUDAExecutionProvider", CPU], None, ["'CUDAExecutionProvider'", GPU]),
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
    assert options.to_settings() == {"threads": "2", "optimize": "False", "device": "cpu"}
    assert providers_in_use(options) == [CPU]


def test_session_options_refuse_what_they_cannot_do():
    with pytest.raises(AttributeError, match="optimized_model_filepath"):
        glowplug.SessionOptions().optimized_model_filepath = "out.onnx"


def test_finds_nvrtc_in_its_wheel_unless_told_otherwise(tmp_path, monkeypatch):
    folder = tmp_path / "nvidia" / "cu13" / "lib"
    folder.mkdir(parents=True)
    (folder / "libnvrtc.so.13").touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delenv(_nvrtc.VARIABLE, raising=False)
    assert _nvrtc.find_directory() == str(folder)
    monkeypatch.setenv(_nvrtc.VARIABLE, "/my/cuda/lib")
    assert _nvrtc.find_directory() == "/my/cuda/lib"
