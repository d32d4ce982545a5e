"""ONNX Runtime's InferenceSession."""

import copy
import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from glowplug import _core
from glowplug.errors import InvalidArgument
from glowplug.io_binding import IOBinding
from glowplug.profiling import Profiler
from glowplug.providers import Provider, ProviderOptions, providers_in_use, settings_by_provider
from glowplug.session_options import RunOptions, SessionOptions, set_default_logger_severity
from glowplug.values import OrtValue

Model = str | os.PathLike[str] | bytes


@dataclass(frozen=True)
class NodeArg:
    """An input or output as the model declares it. An axis is a size, a name or None."""

    name: str
    type: str
    shape: list[int | str | None]


class InferenceSession:
    """A loaded model, which any number of threads may run at once.

    Without `providers` it runs on the GPU if one works, and otherwise on the CPU. A pickle holds the model's absolute
    path or its bytes, and the options.
    """

    def __init__(
        self,
        path_or_bytes: Model,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[ProviderOptions] | None = None,
        *,
        # These steer parts of ONNX Runtime that Glowplug does not have.
        disabled_optimizers: Iterable[str] | None = None,
        enable_fallback: bool | int = True,
    ) -> None:
        if not isinstance(path_or_bytes, str | os.PathLike | bytes):
            raise TypeError(f"a model must be a path or bytes, got {type(path_or_bytes).__name__}")
        if not isinstance(sess_options, SessionOptions | None):
            raise TypeError(f"sess_options must be a glowplug.SessionOptions, got {type(sess_options)}")
        # Clients read these four, which have ONNX Runtime's names.
        self._model_path = None if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        self._sess_options = copy.deepcopy(sess_options) or SessionOptions()
        self._providers: list[str] = []
        self._provider_options: dict[str, dict[str, str]] = {}

        self._source = path_or_bytes
        options = self._sess_options
        self._profiler = Profiler(options.profile_file_prefix) if options.enable_profiling else None
        with self._profiler.span("session_initialization") if self._profiler else nullcontext():
            self._open(settings_by_provider(providers, provider_options))
        if self._model_path is not None:
            self._source = os.path.join(os.getcwd(), self._model_path)

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        """Gives the named outputs, or all of them: an array for a tensor, a list of arrays for a sequence."""
        if self._profiler is None:
            return self._session.run(output_names, input_feed, run_options)
        with self._profiled(input_feed):
            return self._session.run(output_names, input_feed, run_options)

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on a new thread, and then calls `callback(outputs, user_data, error)`. The error is "" on success."""
        feed = dict(input_feed)

        def work() -> None:
            try:
                outputs = self.run(output_names, feed, run_options)
            except Exception as error:
                callback([], user_data, str(error) or repr(error))
            else:
                callback(outputs, user_data, "")

        threading.Thread(target=work).start()

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """As `run`, but gives OrtValues, in host memory."""
        names = output_names or [port.name for port in self._session.outputs]
        return self._run_to([(name, None) for name in names], input_dict_ort_values, run_options)

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        if not iobinding._targets:
            raise InvalidArgument("no output is bound")
        iobinding._outputs = None
        iobinding._outputs = self._run_to(list(iobinding._targets.items()), iobinding._inputs, run_options)

    def get_inputs(self) -> list[NodeArg]:
        return _node_args(self._session.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return _node_args(self._session.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return _node_args(self._session.overridable_initializers)

    def get_modelmeta(self) -> _core.ModelMetadata:
        return self._session.metadata

    def get_session_options(self) -> SessionOptions:
        return copy.deepcopy(self._sess_options)

    def get_providers(self) -> list[str]:
        """The providers in use, as the caller named them. The CPU is the last: it takes what the GPU does not."""
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """For each provider in use, the options that the caller gave, and a GPU's `device_id`."""
        return copy.deepcopy(self._provider_options)

    def set_providers(
        self, providers: Sequence[Provider] | None = None, provider_options: Sequence[ProviderOptions] | None = None
    ) -> None:
        """Loads the model anew. If that fails, the session stays as it was."""
        self._open(settings_by_provider(providers, provider_options))

    def disable_fallback(self) -> None:
        """There is nothing to disable: a run that fails is never retried on another provider."""

    def end_profiling(self) -> str:
        """Writes the trace and gives its path, or "" if profiling is off."""
        path = self._profiler.save() if self._profiler else ""
        self._profiler = None
        return path

    def get_profiling_start_time_ns(self) -> int:
        return self._profiler.start_ns if self._profiler else 0

    def get_device_name(self) -> str:
        """The card or processor in use. ONNX Runtime has no such method."""
        return self._session.device_name

    def measure_engine(self, input_feed: Mapping[str, Any]) -> float:
        """Seconds for one steady run with the data already on the device. ONNX Runtime has no such method."""
        return sum(engine.microseconds for engine in self._session.profile(input_feed)) / 1e6

    def warm_up(self, input_feed: Mapping[str, Any]) -> None:
        """Builds for calls of just this size, and runs until at full speed. ONNX Runtime has no such method."""
        self._session.warm_up(input_feed)

    def trim(self) -> None:
        """Frees the working memory that no call is using. ONNX Runtime has no such method."""
        self._session.trim()

    def get_counters(self) -> dict[str, int]:
        """Compiles, cache hits, fallbacks and so on. ONNX Runtime has no such method."""
        return self._session.counters()

    def __getstate__(self) -> dict[str, Any]:
        given = [self._sess_options.to_entries(), *self._requested.values()]
        streams = (value for entries in given for key, value in entries.items() if key in _STREAM_KEYS)
        if any(stream.strip() != "0" for stream in streams):
            raise TypeError("cannot pickle a session with a user_compute_stream, which belongs to this process")
        return {key: value for key, value in vars(self).items() if key != "_session"} | {"_profiler": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._open(self._requested)

    def _open(self, requested: dict[str, dict[str, str]]) -> None:
        if self._sess_options.log_severity_level != -1:
            set_default_logger_severity(self._sess_options.log_severity_level)
        entries, providers = self._sess_options.to_entries(), list(requested.items())
        if isinstance(self._source, bytes):
            self._session = _core.Session.from_bytes(self._source, entries, providers)
        else:
            self._session = _core.Session.from_file(self._source, entries, providers)
        self._requested = requested
        self._provider_options = providers_in_use(requested, self._session)
        self._providers = list(self._provider_options)

    def _run_to(
        self, targets: list[tuple[str, "_core.Target"]], feed: Mapping[str, Any], run_options: RunOptions | None
    ) -> list[OrtValue]:
        with self._profiled(feed):
            return [OrtValue(value) for value in self._session.run_to(targets, feed, run_options)]

    def _profiled(self, feed: Mapping[str, Any]) -> AbstractContextManager[None]:
        profiler = self._profiler
        return profiler.run(lambda: self._session.profile(feed)) if profiler else nullcontext()


_STREAM_KEYS = ("user_compute_stream", "glowplug.user_compute_stream")


def _node_args(ports: list[_core.Port]) -> list[NodeArg]:
    return [NodeArg(port.name, port.type, port.shape or []) for port in ports]
