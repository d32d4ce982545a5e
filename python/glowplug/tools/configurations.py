"""The ways in which the suite can run a model."""

import shutil
from dataclasses import dataclass
from importlib.util import find_spec

from glowplug.tools.validation import TOLERANCES

_ORT_GPU_PRECISIONS = {"cuda": ("fp32", "tf32"), "tensorrt": ("fp32", "fp16")}
_ORT_REMOTE_PROVIDER = "AzureExecutionProvider"  # calls a service, and runs no model


@dataclass(frozen=True)
class Configuration:
    name: str
    runtime: str
    device: str
    precision: str = "fp32"
    provider: str = ""  # of ONNX Runtime


CPU = Configuration("cpu", "glowplug", "cpu")
ORT_CPU = Configuration("ort-cpu", "ort", "cpu", provider="CPUExecutionProvider")


def on_gpu(precision: str) -> Configuration:
    return Configuration(f"gpu-{precision}", "glowplug", "gpu", precision)


def installed(has_gpu: bool) -> list[Configuration]:
    found = [CPU, *map(on_gpu, TOLERANCES), *_of_onnxruntime()]
    if shutil.which("trtexec"):
        found += [Configuration(f"trtexec-{each}", "trtexec", "gpu", each) for each in TOLERANCES if each != "int8"]
    return [each for each in found if has_gpu or each.device == "cpu"]


def _of_onnxruntime() -> list[Configuration]:
    if find_spec("onnxruntime") is None:
        return []
    import onnxruntime

    found = []
    for provider in reversed(onnxruntime.get_available_providers()):
        name = provider.removesuffix("ExecutionProvider").lower()
        if name in _ORT_GPU_PRECISIONS:
            found += [
                Configuration(f"ort-{name}-{each}", "ort", "gpu", each, provider) for each in _ORT_GPU_PRECISIONS[name]
            ]
        elif provider != _ORT_REMOTE_PROVIDER:
            found.append(Configuration(f"ort-{name}", "ort", "cpu", provider=provider))
    return found
