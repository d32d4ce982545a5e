"""ONNX's backend interface, as `onnx.backend.test.BackendTest` and other tools expect it."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from glowplug.errors import InvalidArgument
from glowplug.providers import CPU, GPU, get_available_providers
from glowplug.session import InferenceSession, Model

_PROVIDERS = {"CPU": CPU, "CUDA": GPU}


class _ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...


class PreparedModel:
    def __init__(self, session: InferenceSession) -> None:
        self.session = session

    def run(self, inputs: Any, **_ignored: Any) -> list[Any]:
        """All the outputs, from the inputs by name or in order, or from the only input."""
        if isinstance(inputs, Mapping):
            return self.session.run(None, inputs)
        names = [port.name for port in self.session.get_inputs()]
        values = inputs if isinstance(inputs, Sequence) else [inputs]
        if len(values) != len(names):
            raise InvalidArgument(f"got {len(values)} inputs, expected {len(names)}: {', '.join(names)}")
        return self.session.run(None, dict(zip(names, values, strict=True)))


def supports_device(device: str) -> bool:
    """Whether "CPU", "CUDA" or one such as "CUDA:1" can be used."""
    return _PROVIDERS.get(device.partition(":")[0]) in get_available_providers()


def prepare(model: _ModelProto | Model, device: str = "CPU", **_ignored: Any) -> PreparedModel:
    kind, _, number = device.partition(":")
    if kind not in _PROVIDERS:
        raise InvalidArgument(f"unknown device {device!r}; the devices are 'CPU' and 'CUDA'")
    source = model.SerializeToString() if hasattr(model, "SerializeToString") else model
    return PreparedModel(InferenceSession(source, providers=[(_PROVIDERS[kind], {"device_id": number or 0})]))


def run_model(model: _ModelProto | Model, inputs: Any, device: str = "CPU", **_ignored: Any) -> list[Any]:
    return prepare(model, device).run(inputs)
