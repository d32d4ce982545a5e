"""Glowplug as an execution provider inside ONNX Runtime."""

from pathlib import Path

from glowplug import _nvrtc
from glowplug.errors import Unsupported
from glowplug.providers import GPU

_LIBRARY = Path(__file__).parent / "lib" / "libglowplug_ort_plugin.so"


def register_with_onnxruntime() -> None:
    """Lets ONNX Runtime's own sessions take `providers=["GlowplugExecutionProvider"]`. A second call does nothing."""
    import onnxruntime

    if tuple(map(int, onnxruntime.__version__.split(".")[:2])) < (1, 24):
        raise Unsupported(f"the plugin needs onnxruntime 1.24 or later, found {onnxruntime.__version__}")
    if all(device.ep_name != GPU for device in onnxruntime.get_ep_devices()):
        _nvrtc.publish()
        onnxruntime.register_execution_provider_library(GPU, str(_LIBRARY))
