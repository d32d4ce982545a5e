"""ONNX Runtime's lists of execution providers."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

from glowplug import _core
from glowplug.errors import InvalidArgument

GPU = "GlowplugExecutionProvider"
CPU = "CPUExecutionProvider"
_GPU_NAMES = (GPU, "TensorrtExecutionProvider", "CUDAExecutionProvider")

ProviderOptions = Mapping[str, Any]
Provider = str | tuple[str, ProviderOptions]


def get_all_providers() -> list[str]:
    """The three names of the GPU provider, and the CPU's."""
    return [*_GPU_NAMES, CPU]


def get_available_providers() -> list[str]:
    """The providers that this machine has, the fastest first. Processes forked afterwards can still use the GPU."""
    return get_all_providers() if _core.gpu_is_installed() else [CPU]


def get_device() -> str:
    """Where models run by default: "GPU" or "CPU"."""
    return "GPU" if GPU in get_available_providers() else "CPU"


def settings_by_provider(
    providers: Sequence[Provider] | None, provider_options: Sequence[ProviderOptions] | None
) -> dict[str, dict[str, str]]:
    """Each provider's options as text, in order of precedence."""
    if isinstance(providers, str):
        raise InvalidArgument(f"providers must be a list, as in [{providers!r}]")
    entries: list[Any] = list(providers or ())
    if provider_options:
        if len(provider_options) != len(entries) or not all(isinstance(entry, str) for entry in entries):
            raise InvalidArgument("provider_options needs one dict for each provider, and providers only names")
        entries = list(zip(entries, provider_options, strict=True))
    settings: dict[str, dict[str, str]] = {}
    for entry in entries:
        settings.setdefault(*_name_and_settings(entry))
    return settings


def providers_in_use(requested: dict[str, dict[str, str]], session: _core.Session) -> dict[str, dict[str, str]]:
    """With their options. A provider that is listed after the CPU gets nothing to run."""
    names = takewhile(lambda name: name != CPU, requested or _GPU_NAMES) if session.on_gpu else ()
    on_gpu = {name: requested.get(name, {}) | {"device_id": str(session.device_id)} for name in names}
    return on_gpu | {CPU: dict(requested.get(CPU, {}))}


def _name_and_settings(entry: object) -> tuple[str, dict[str, str]]:
    match (entry, {}) if isinstance(entry, str) else entry:
        case (str(name), Mapping() as options):
            return name, {str(key): _as_text(value) for key, value in options.items()}
        case _:
            raise InvalidArgument(f"a provider must be a name or a (name, options) pair, got {entry!r}")


def _as_text(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
