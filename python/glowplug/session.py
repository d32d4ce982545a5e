"""ONNX Runtime's InferenceSession."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from glowplug import _core
from glowplug.errors import DeviceError, InvalidArgument
from glowplug.providers import CPU, GPU, Provider, ProviderOptions, settings_by_provider
from glowplug.session_options import SessionOptions, set_default_logger_severity

Model = str | os.PathLike[str] | bytes


@dataclass(frozen=True)
class NodeArg:
    """An input or output as the model declares it. An axis is a size, a name or None."""

    name: str
    type: str
    shape: list[int | str | None]


class InferenceSession:
    """A loaded model, which any number of threads may run at once.

    Without `providers` it runs on the GPU if one works, and otherwise on the CPU.
    """

    def __init__(
        self,
        path_or_bytes: Model,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[ProviderOptions] | None = None,
    ) -> None:
        if not isinstance(path_or_bytes, str | os.PathLike | bytes):
            raise TypeError(f"a model must be a path or bytes, got {type(path_or_bytes).__name__}")
        if not isinstance(sess_options, SessionOptions | None):
            raise TypeError(f"sess_options must be a glowplug.SessionOptions, got {type(sess_options)}")
        options = sess_options or SessionOptions()
        if options.log_severity_level != -1:
            set_default_logger_severity(options.log_severity_level)
        chosen = settings_by_provider(providers, provider_options)
        self._session = _load_on_providers(path_or_bytes, options.to_settings(), chosen)

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: None = None
    ) -> list[Any]:
        """Gives the named outputs, or all of them: an array for a tensor, a list of arrays for a sequence."""
        if isinstance(output_names, str):
            raise InvalidArgument(f"output_names must be a list, as in [{output_names!r}]")
        if run_options is not None:
            raise InvalidArgument("run_options are not supported")
        return self._session.run(list(output_names or ()), dict(input_feed))

    def get_inputs(self) -> list[NodeArg]:
        return _node_args(self._session.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return _node_args(self._session.outputs)

    def get_providers(self) -> list[str]:
        """The providers in use. The CPU is always among them: it takes the nodes that the GPU does not."""
        return [GPU, CPU] if self._session.on_gpu else [CPU]

    def get_device_name(self) -> str:
        """The card or processor in use. ONNX Runtime has no such method."""
        return self._session.device_name

    def measure_engine(self, input_feed: Mapping[str, Any]) -> float:
        """Seconds for one steady run with the data already on the device. ONNX Runtime has no such method."""
        return self._session.engine_seconds(dict(input_feed))


def _node_args(ports: list[_core.Port]) -> list[NodeArg]:
    return [NodeArg(port.name, port.type, port.shape or []) for port in ports]


def _load(model: Model, settings: dict[str, str]) -> _core.Session:
    if isinstance(model, bytes):
        return _core.Session.from_bytes(model, settings)
    return _core.Session.from_file(model, settings)


def _load_on_providers(model: Model, settings: dict[str, str], chosen: dict[str, dict[str, str]]) -> _core.Session:
    if not chosen:
        return _load(model, settings)
    settings = settings | chosen.get(CPU, {})
    if next(iter(chosen)) == GPU:
        try:
            return _load(model, settings | chosen[GPU] | {"device": "gpu"})
        except DeviceError as error:
            if CPU not in chosen:
                raise
            warnings.warn(f"{GPU} cannot be used, so the model runs on the CPU: {error}", stacklevel=3)
    return _load(model, settings | {"device": "cpu"})
