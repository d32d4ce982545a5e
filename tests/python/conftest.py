import os
import signal

import pytest

import glowplug
from single_node import restart_numbers
from support import PROVIDERS, ROOT, model_bytes, needs_gpu


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=needs_gpu)])
def device(request):
    return request.param


@pytest.fixture
def load(device):
    """Makes a session on each device from a graph in ONNX's text syntax."""
    return lambda graph: glowplug.InferenceSession(model_bytes(graph), providers=[PROVIDERS[device]])


@pytest.fixture
def with_nvrtc(monkeypatch):
    """Lets the program build kernels with no card."""
    monkeypatch.setenv("GLOWPLUG_NVRTC_DIR", os.environ.get("GLOWPLUG_NVRTC_DIR") or str(ROOT / ".deps" / "lib"))


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _with_the_same_numbers():
    restart_numbers()


@pytest.fixture(autouse=True, scope="session")
def _with_ctrl_c():
    """A background job starts with it ignored, and so would its children."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True, scope="session")
def _with_own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOWPLUG_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield
