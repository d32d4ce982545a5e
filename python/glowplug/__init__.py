"""Runs ONNX models on NVIDIA GPUs and on CPUs, behind ONNX Runtime's interface."""

from glowplug import _core, _nvrtc
from glowplug.errors import DeviceError, Error, InternalError, InvalidArgument, InvalidModel, Unsupported
from glowplug.providers import get_available_providers, get_device
from glowplug.session import InferenceSession, NodeArg
from glowplug.session_options import ExecutionMode, GraphOptimizationLevel, SessionOptions, set_default_logger_severity

__version__: str = _core.version

__all__ = [
    "DeviceError",
    "Error",
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "InternalError",
    "InvalidArgument",
    "InvalidModel",
    "NodeArg",
    "SessionOptions",
    "Unsupported",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
]

if _nvrtc_directory := _nvrtc.find_directory():
    _core.add_nvrtc_directory(_nvrtc_directory)
