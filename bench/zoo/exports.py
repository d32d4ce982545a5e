"""Exports the models that are published only for PyTorch."""

import io
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from bench.cases import Arrays, make_inputs
from bench.zoo.merging import merge_decoders
from bench.zoo.models import decoder_call, gpt2_call, photograph

Tensors = dict[str, Tensor]
_KINDS = ("key", "value")


class _Named(nn.Module):
    def __init__(self, body: nn.Module, call: Callable[[Tensors], Tensors], names: list[str]) -> None:
        super().__init__()
        self.body, self.call, self.names = body, call, names

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.call(dict(zip(self.names, inputs, strict=True))).values())


def _export(body: nn.Module, call: Callable[[Tensors], Tensors], example: Arrays, dynamic: bool = True) -> Any:
    warnings.simplefilter("ignore")
    torch.set_grad_enabled(False)
    inputs = {name: torch.from_numpy(array) for name, array in example.items()}
    # A cache's length is its third axis, and any other input's is its second.
    lengths = {name: {0: "batch", 2 if name.startswith("past") else 1: f"{name}.length"} for name in inputs}
    file = io.BytesIO()
    torch.onnx.export(
        _Named(body, call, list(inputs)).eval(),
        tuple(inputs.values()),
        file,
        input_names=list(inputs),
        output_names=list(call(inputs)),
        dynamic_axes=lengths if dynamic else None,
        opset_version=17,
        dynamo=False,
    )
    return onnx.load_from_string(file.getvalue())


def _past(inputs: Tensors, part: str) -> Any:
    from transformers import DynamicCache

    cache = DynamicCache()
    while f"past.{len(cache.layers)}.{part}.key" in inputs:
        layer = len(cache.layers)
        keys, values = (inputs[f"past.{layer}.{part}.{kind}"] for kind in _KINDS)
        cache.update(keys, values, layer)
        cache.layers[layer].keys, cache.layers[layer].values = keys, values  # with no Concat to an empty tensor
    return cache


def _present(cache: Any, part: str) -> Tensors:
    return {
        f"present.{index}.{part}.{kind}": tensor
        for index, layer in enumerate(cache.layers)
        for kind, tensor in zip(_KINDS, (layer.keys, layer.values), strict=True)
    }


def _pretrained(model_class: str, name: str) -> Any:
    import transformers

    return getattr(transformers, model_class).from_pretrained(name, dtype="float32", attn_implementation="eager").eval()


def gpt2(path: Path) -> None:
    model = _pretrained("GPT2LMHeadModel", "openai-community/gpt2")

    def call(inputs: Tensors) -> Tensors:
        cache = _past(inputs, "decoder")
        text = {name: tensor for name, tensor in inputs.items() if not name.startswith("past")}
        return {"logits": model(**text, past_key_values=cache).logits} | _present(cache, "decoder")

    onnx.save(_export(model, call, gpt2_call(past=3, new=2)), path)


def _merged_decoder(model: Any, layers: int, heads: int, path: Path) -> None:
    from transformers import EncoderDecoderCache
    from transformers.modeling_outputs import BaseModelOutput

    def call(inputs: Tensors) -> Tensors:
        own, cross = _past(inputs, "decoder"), _past(inputs, "encoder")
        is_first = not own.layers
        states = BaseModelOutput(inputs["encoder_states"])
        cache = EncoderDecoderCache(own, cross)
        logits = model(decoder_input_ids=inputs["input_ids"], encoder_outputs=states, past_key_values=cache).logits
        return {"logits": logits} | _present(own, "decoder") | (_present(cross, "encoder") if is_first else {})

    later = decoder_call(layers, heads, source=7, past=3, new=2)
    first = {name: array for name, array in later.items() if not name.startswith("past")}
    onnx.save(merge_decoders(_export(model, call, first), _export(model, call, later)), path)


def t5_decoder(path: Path) -> None:
    _merged_decoder(_pretrained("T5ForConditionalGeneration", "google-t5/t5-small"), 6, 8, path)


def whisper_decoder(path: Path) -> None:
    _merged_decoder(_pretrained("WhisperForConditionalGeneration", "openai/whisper-tiny"), 4, 6, path)


def whisper_encoder(path: Path) -> None:
    encoder = _pretrained("WhisperModel", "openai/whisper-tiny").encoder
    example = make_inputs("whisper", 1, 0)
    onnx.save(_export(encoder, lambda inputs: {"states": encoder(**inputs)[0]}, example, dynamic=False), path)


def seeded_faster_rcnn() -> nn.Module:
    """With measured batch norms, and heads that are sure enough of themselves to detect things."""
    from torchvision.models.detection import fasterrcnn_resnet50_fpn

    torch.manual_seed(0)
    model = fasterrcnn_resnet50_fpn(weights=None, weights_backbone=None).requires_grad_(False)
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
            module.weight.uniform_(0.3, 0.7)
            module.bias.normal_(0.5, 0.15)
    model.backbone.body(model.transform.normalize(torch.from_numpy(photograph()))[None])
    model.roi_heads.box_predictor.cls_score.weight.mul_(4)
    return model.eval()


def faster_rcnn(path: Path) -> None:
    model = seeded_faster_rcnn()
    onnx.save(_export(model, lambda inputs: model([inputs["image"]])[0], {"image": photograph()}, dynamic=False), path)
