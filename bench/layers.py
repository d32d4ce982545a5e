"""Finds the parts of Hugging Face's transformer layers, whose names differ between models and releases."""

from dataclasses import dataclass

from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D


@dataclass
class Affine:
    """Views of a layer's parameters, so that writing to them changes the layer."""

    weight: Tensor  # [out, in]
    bias: Tensor | None


@dataclass
class LayerParts:
    query: Affine
    key: Affine
    value: Affine
    out: Affine
    up: Affine
    down: Affine
    norms: list[nn.LayerNorm]


def transformer_layers(network: nn.Module) -> list[LayerParts]:
    """Empty for a convolutional network."""
    stack = next((m for m in network.modules() if isinstance(m, nn.ModuleList)), nn.ModuleList())
    return [_parts(layer) for layer in stack if _norms(layer)]


def _norms(layer: nn.Module) -> list[nn.LayerNorm]:
    return [module for module in layer.modules() if isinstance(module, nn.LayerNorm)]


def _parts(layer: nn.Module) -> LayerParts:
    products = {
        name.rpartition(".")[2] + str(index): Affine(m.weight.T if isinstance(m, Conv1D) else m.weight, m.bias)
        for index, (name, m) in enumerate(layer.named_modules())
        if isinstance(m, nn.Linear | Conv1D)
    }
    *projections, out, up, down = products.values()
    if len(projections) == 1:  # GPT-2 packs the three
        packed = projections[0]
        assert packed.bias is not None
        query, key, value = map(Affine, packed.weight.chunk(3), packed.bias.chunk(3))
    else:
        query, key, value = (next(p for name, p in products.items() if name[0] == letter) for letter in "qkv")
    return LayerParts(query, key, value, out, up, down, _norms(layer))
