"""What is measured, and where its files lie. Nothing here imports PyTorch, which takes seconds."""

import hashlib
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from glowplug.tools import validation
from glowplug.tools.validation import relative_error as relative_error

Arrays = dict[str, NDArray[Any]]

TOLERANCES = validation.TOLERANCES | {"int8": 5e-2}  # its reference is the quantised model

_BERT_INPUTS = ("input_ids", "attention_mask", "token_type_ids")


@dataclass(frozen=True)
class Model:
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    large_batch: int
    picture: tuple[int, ...] = ()  # the shape of one image or spectrogram; none for text
    hub_name: str | None = None  # of pretrained weights
    is_default: bool = True


MODELS = {
    "minilm": Model(_BERT_INPUTS, ("hidden",), 32, hub_name="sentence-transformers/all-MiniLM-L6-v2"),
    "bert": Model(_BERT_INPUTS, ("hidden",), 32, hub_name="google-bert/bert-base-uncased"),
    "vit": Model(("pixel_values",), ("logits",), 32, (3, 224, 224), "google/vit-base-patch16-224"),
    "resnet50": Model(("pixel_values",), ("logits",), 64, (3, 224, 224), "microsoft/resnet-50"),
    "mobilenetv3": Model(("images",), ("logits",), 64, (3, 224, 224)),
    "gpt2": Model(("input_ids", "attention_mask"), ("hidden",), 32, hub_name="openai-community/gpt2"),
    "detector": Model(("images",), ("boxes", "scores"), 32, (3, 640, 640)),
    "whisper": Model(("input_features",), ("hidden",), 8, (80, 3000), "openai/whisper-tiny"),
    # Nothing was tuned to these.
    "convnext": Model(("images",), ("logits",), 64, (3, 224, 224), is_default=False),
    "efficientnet": Model(("images",), ("logits",), 64, (3, 224, 224), is_default=False),
    "resnext": Model(("images",), ("logits",), 64, (3, 224, 224), is_default=False),
    "distilbert": Model(("input_ids", "attention_mask"), ("hidden",), 32, is_default=False),
    "resnet50-300": Model(("pixel_values",), ("logits",), 64, (3, 300, 300), is_default=False),
}


@dataclass(frozen=True)
class Export:
    """One ONNX file."""

    name: str
    weights: str | Path  # "seeded", "pretrained", or a file that bench.weights saved
    exporter: str
    folder: Path

    @staticmethod
    def cached_in(cache: Path, name: str, weights: str | Path, exporter: str) -> "Export":
        """The folder's name covers all that the export depends on, so a stale one is never used."""
        digest = hashlib.sha256(f"{version('torch')} {version('transformers')}".encode())
        for source in ("cases", "detector", "export", "layers", "networks", "weights"):
            digest.update(Path(__file__).with_name(f"{source}.py").read_bytes())
        digest.update(weights.read_bytes() if isinstance(weights, Path) else weights.encode())
        return Export(name, weights, exporter, cache / f"{name}-{exporter}-{digest.hexdigest()[:8]}")

    @property
    def path(self) -> Path:
        return self.folder / "model.onnx"


@dataclass(frozen=True)
class Case:
    """One row of the results."""

    export: Export
    batch: int
    tokens: int
    precision: str

    @property
    def data_folder(self) -> Path:
        return self.export.folder / f"batch{self.batch}-tokens{self.tokens}"

    @property
    def reference_path(self) -> Path:
        return self.data_folder / ("reference-int8.npz" if self.precision == "int8" else "reference.npz")

    @property
    def model_path(self) -> Path:
        return self.export.folder / "qdq.onnx" if self.precision == "int8" else self.export.path

    @property
    def for_gpu_peer(self) -> "Case":
        """PyTorch has no int8 convolutions on the GPU."""
        return replace(self, precision="fp16") if self.precision == "int8" else self

    def inputs(self) -> Arrays:
        return make_inputs(self.export.name, self.batch, self.tokens)

    def error(self, outputs: list[NDArray[Any]]) -> float:
        """Against ONNX Runtime's run of the same file on the CPU."""
        with np.load(self.reference_path) as reference:
            return relative_error(outputs, list(reference.values()))


def make_inputs(name: str, batch: int, tokens: int, seed: int = 0) -> Arrays:
    model = MODELS[name]
    random = np.random.default_rng(seed)
    if model.picture:
        return {model.inputs[0]: _pictures(random, batch, model.picture)}
    position = np.arange(tokens)
    lengths = np.ceil(tokens * random.uniform(0.75, 0.95, (batch, 1)))
    mask = (position < lengths).astype(np.int64)
    text = {
        "input_ids": random.integers(1000, 30000, (batch, tokens)) * mask,
        "attention_mask": mask,
        "token_type_ids": (position >= lengths / 2) * mask,
    }
    return {key: text[key] for key in model.inputs}


def _pictures(random: np.random.Generator, batch: int, shape: tuple[int, ...]) -> NDArray[np.float32]:
    """Noise at several scales. White noise alone pools to the same features for every picture."""
    channels, *sides = shape
    pictures = np.zeros((batch, *shape), np.float32)
    for cell in (1, 7, 29, 113):
        noise = random.standard_normal((batch, channels, *(-(-side // cell) for side in sides)), np.float32)
        for axis, side in enumerate(sides, start=2):
            noise = noise.take(np.arange(side) // cell, axis)
        pictures += noise / 2
    return pictures
