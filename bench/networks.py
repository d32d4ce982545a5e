"""The benchmark models, as their libraries define them."""

from typing import Any

import torchvision
import transformers as hf
from torch import Tensor, nn

from bench.cases import MODELS
from bench.detector import Detector


class Network(nn.Module):
    """A module that takes and gives plain tensors, in the order of the ONNX model's inputs and outputs."""

    def __init__(self, name: str, pretrained: bool) -> None:
        super().__init__()
        self.input_names = MODELS[name].inputs
        self.body = _body(name, MODELS[name].hub_name if pretrained else None)
        self.eval().requires_grad_(False)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        if isinstance(self.body, hf.PreTrainedModel):
            return (self.body(**dict(zip(self.input_names, inputs, strict=True)))[0],)
        outputs = self.body(*inputs)
        return outputs if isinstance(outputs, tuple) else (outputs,)


def _body(name: str, hub_name: str | None) -> nn.Module:
    def make(model_class: Any, config: Any, **arguments: Any) -> nn.Module:
        if hub_name:
            return model_class.from_pretrained(hub_name, config=config, dtype="float32", **arguments)
        return model_class(config, **arguments)

    match name:
        case "minilm":
            config = hf.BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)
            return make(hf.BertModel, config, add_pooling_layer=False)
        case "bert":
            return make(hf.BertModel, hf.BertConfig(), add_pooling_layer=False)
        case "vit":
            return make(hf.ViTForImageClassification, hf.ViTConfig(num_labels=1000))
        case "resnet50" | "resnet50-300":
            return make(hf.ResNetForImageClassification, hf.ResNetConfig(num_labels=1000))
        case "gpt2":
            return make(hf.GPT2Model, hf.GPT2Config(use_cache=False))
        case "whisper":
            return make(hf.WhisperModel, hf.WhisperConfig()).encoder
        case "mobilenetv3":
            return torchvision.models.mobilenet_v3_large()
        case "convnext":
            return torchvision.models.convnext_tiny()
        case "efficientnet":
            return torchvision.models.efficientnet_b0()
        case "resnext":
            return torchvision.models.resnext50_32x4d()
        case "distilbert":
            return make(hf.DistilBertModel, hf.DistilBertConfig())
        case _:
            return Detector(MODELS[name].picture[-1])
