"""Runs ONNX models on NVIDIA GPUs and on CPUs, behind ONNX Runtime's interface."""

from glowplug import _core, _nvrtc
from glowplug._core import ModelMetadata
from glowplug._onnxruntime import as_onnxruntime
from glowplug.errors import DeviceError, Error, InternalError, InvalidArgument, InvalidModel, Terminated, Unsupported
from glowplug.io_binding import IOBinding
from glowplug.plugin import register_with_onnxruntime
from glowplug.providers import get_all_providers, get_available_providers, get_device
from glowplug.session import InferenceSession, NodeArg
from glowplug.session_options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    set_default_logger_severity,
)
from glowplug.values import OrtValue

__version__: str = _core.version

__all__ = [
    "DeviceError",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InternalError",
    "InvalidArgument",
    "InvalidModel",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "Terminated",
    "Unsupported",
    "as_onnxruntime",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "register_with_onnxruntime",
    "set_default_logger_severity",
]

for _directory in _nvrtc.wheel_directories():
    _core.add_nvrtc_directory(_directory)
