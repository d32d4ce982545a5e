"""Makes code that imports `onnxruntime` use Glowplug."""

import importlib
import os
import sys
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec
from types import ModuleType
from typing import Any

import glowplug
from glowplug import errors

# The release whose interface Glowplug follows. Clients compare it with the oldest that they can use.
_VERSION = "1.24.0"

_ERRORS_MODULE = "onnxruntime.capi.onnxruntime_pybind11_state"
_ERRORS = {
    "EPFail": errors.DeviceError,
    "Fail": errors.Error,
    "InvalidArgument": errors.InvalidArgument,
    "InvalidGraph": errors.InvalidModel,
    "InvalidProtobuf": errors.InvalidModel,
    "NotImplemented": errors.Unsupported,
    "RuntimeException": errors.Error,
}


def as_onnxruntime() -> None:
    """From now on, `onnxruntime.InferenceSession` and the names that go with it are Glowplug's.

    Call it before a library does `from onnxruntime import ...`. If ONNX Runtime is installed, it supplies the other
    names, and its own tools, such as `onnxruntime.quantization`, go on using it.
    """
    if find_spec("onnxruntime") is None:
        for name in ("onnxruntime", "onnxruntime.capi", _ERRORS_MODULE):
            _add_empty_package(name)
        vars(sys.modules["onnxruntime"])["__version__"] = _VERSION
    package = importlib.import_module("onnxruntime")
    own_folders = tuple(folder + os.sep for folder in package.__path__)
    _redirect(package, {name: getattr(glowplug, name) for name in glowplug.__all__}, own_folders)
    _redirect(importlib.import_module(_ERRORS_MODULE), _ERRORS, own_folders)


def _add_empty_package(name: str) -> None:
    sys.modules[name] = module_from_spec(ModuleSpec(name, None, is_package=True))
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, sys.modules[name])


def _redirect(module: ModuleType, replacements: dict[str, Any], exempt_folders: tuple[str, ...]) -> None:
    # ONNX Runtime's tools import it by its public name too, and need what only it can do, such as saving a graph.
    class Redirected(ModuleType):
        def __getattribute__(self, name: str) -> Any:
            if name in replacements and not sys._getframe(1).f_code.co_filename.startswith(exempt_folders):
                return replacements[name]
            return super().__getattribute__(name)

    module.__class__ = Redirected
