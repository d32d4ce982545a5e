"""The models, in groups by what bounds their time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bench.cases import MODELS, Arrays, Case, Export
from bench.zoo.models import ENTRIES, gpt2_call
from glowplug.tools.data import DataSet
from glowplug.tools.sessions import open_glowplug, run_named


@dataclass(frozen=True)
class Workload:
    name: str
    source: str  # one of the benchmark's models, or else of the zoo's
    precision: str = "fp32"
    batches: bool = True


_PRODUCTS = [Workload(name, name) for name in ("minilm", "bert", "vit", "whisper")]
_RESNET = Workload("resnet50", "resnet50")

GROUPS = {
    "products": _PRODUCTS,
    "convolutions": [_RESNET],
    "light": [
        *(Workload(name, name) for name in ("mobilenetv3", "detector", "ocr-detector", "ocr-recogniser", "forest")),
        Workload("silero-vad", "silero-vad"),
    ],
    "decoding": [Workload("gpt2-step", "gpt2-step", batches=False)],
    "bf16": [replace(each, precision="bf16") for each in (*_PRODUCTS, _RESNET)],
    "quantised": [
        Workload("minilm-int8", "minilm-int8", "int8"),
        Workload("minilm-4bit", "minilm-4bit"),
        Workload("resnet50-qdq", "resnet50", "int8"),
    ],
}


@dataclass(frozen=True)
class Prepared:
    model: Path
    data: DataSet
    flops: float
    bytes: float


def prepare(workload: Workload, batch: int, cache: Path, threads: int) -> Iterator[Prepared]:
    """The reference is ONNX Runtime's result."""
    import onnxruntime

    model, inputs = (_exported if workload.source in MODELS else _published)(workload, batch, cache, threads)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.add_session_config_entry("session.disable_quant_qdq", "1")  # its fused kernels may saturate
    expected = run_named(onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"]), inputs)
    engines = open_glowplug(model, {"device": "cpu"})._session.profile(inputs)
    kernels = [kernel for engine in engines for kernel in engine.kernels]
    yield Prepared(model, DataSet(inputs, expected), sum(k.flops for k in kernels), sum(k.bytes for k in kernels))


def _exported(workload: Workload, batch: int, cache: Path, threads: int) -> tuple[Path, Arrays]:
    from bench import export

    weights = "pretrained" if MODELS[workload.source].hub_name else "seeded"
    case = Case(Export.cached_in(cache, workload.source, weights, "script"), batch, 128, workload.precision)
    if not case.model_path.exists():
        next(export.prepare([replace(case, batch=1)], threads))
    return case.model_path, case.inputs()


def _published(workload: Workload, batch: int, cache: Path, _threads: int) -> tuple[Path, Arrays]:
    from bench.zoo.runs import model_file

    if workload.source == "gpt2-step":
        return model_file("gpt2", cache), gpt2_call(past=127, new=1)
    batch_axes = {"state": 1}
    return model_file(workload.source, cache), {
        name: np.concatenate([np.roll(array, shift, -1) for shift in range(batch)], batch_axes.get(name, 0))
        if array.ndim
        else array
        for name, array in ENTRIES[workload.source].calls()[0].items()
    }
