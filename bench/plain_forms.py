"""Each network in the fastest form that plain PyTorch has, with the same weights, inputs and outputs.

Hugging Face's own transformer modules fall to slower attention under graph capture, which would flatter Glowplug.
"""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.fusion import fuse_conv_bn_eval

from bench.layers import Affine, LayerParts, transformer_layers
from bench.networks import Network


def linear(*parts: Affine) -> nn.Linear:
    """One product that gives all the parts' outputs."""
    product = nn.Linear(1, 1)
    product.weight = nn.Parameter(torch.cat([part.weight for part in parts]).contiguous())
    biases = [torch.zeros(len(part.weight)) if part.bias is None else part.bias for part in parts]
    product.bias = nn.Parameter(torch.cat(biases))
    return product


class Layer(nn.Module):
    def __init__(self, parts: LayerParts, heads: int, norm_first: bool, gelu: str) -> None:
        super().__init__()
        self.heads, self.norm_first = heads, norm_first
        self.qkv, self.out = linear(parts.query, parts.key, parts.value), linear(parts.out)
        self.feed_forward = nn.Sequential(linear(parts.up), nn.GELU(gelu), linear(parts.down))
        self.norm1, self.norm2 = parts.norms

    def attend(self, x: Tensor, mask: Tensor | None) -> Tensor:
        q, k, v = self.qkv(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        return self.out(F.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2).flatten(2))

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        if self.norm_first:
            x = x + self.attend(self.norm1(x), mask)
            return x + self.feed_forward(self.norm2(x))
        x = self.norm1(x + self.attend(x, mask))
        return self.norm2(x + self.feed_forward(x))


class Stack(nn.Module):
    def __init__(self, body: nn.Module, norm_first: bool = True, gelu: str = "none") -> None:
        super().__init__()
        heads = body.config.num_attention_heads
        self.layers = nn.ModuleList(Layer(parts, heads, norm_first, gelu) for parts in transformer_layers(body))

    def forward(self, x: Tensor, allowed: Tensor | None = None) -> Tensor:
        # Made additive once, where attention would do it in every layer.
        mask = None if allowed is None else torch.where(allowed, 0.0, -torch.inf).to(x.dtype)
        for layer in self.layers:
            x = layer(x, mask)
        return x


class Bert(nn.Module):
    def __init__(self, body: nn.Module) -> None:
        super().__init__()
        self.tables, self.stack = body.embeddings, Stack(body, norm_first=False)

    def forward(self, ids: Tensor, mask: Tensor, types: Tensor) -> Tensor:
        x = self.tables.word_embeddings(ids) + self.tables.token_type_embeddings(types)
        x = self.tables.LayerNorm(x + self.tables.position_embeddings.weight[: ids.shape[1]])
        return self.stack(x, mask[:, None, None] != 0)


class DistilBert(Bert):
    def forward(self, ids: Tensor, mask: Tensor, types: Tensor | None = None) -> Tensor:
        x = self.tables.word_embeddings(ids) + self.tables.position_embeddings.weight[: ids.shape[1]]
        return self.stack(self.tables.LayerNorm(x), mask[:, None, None] != 0)


class Gpt2(nn.Module):
    def __init__(self, body: nn.Module) -> None:
        super().__init__()
        self.words, self.positions, self.stack, self.norm = body.wte, body.wpe, Stack(body, gelu="tanh"), body.ln_f
        self.register_buffer("causal", torch.ones(len(body.wpe.weight), len(body.wpe.weight), dtype=torch.bool).tril())

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        tokens = ids.shape[1]
        allowed = self.causal[:tokens, :tokens] & (mask[:, None, None] != 0)
        return self.norm(self.stack(self.words(ids) + self.positions.weight[:tokens], allowed))


class Vit(nn.Module):
    def __init__(self, body: nn.Module) -> None:
        super().__init__()
        embeddings = body.vit.embeddings
        patches = embeddings.patch_embeddings.projection
        self.side = body.config.patch_size
        self.embed = linear(Affine(patches.weight.flatten(1), patches.bias))  # faster than the convolution
        self.class_token, self.positions = embeddings.cls_token, embeddings.position_embeddings
        self.stack, self.head = Stack(body), nn.Sequential(body.vit.layernorm, body.classifier)

    def forward(self, pixels: Tensor) -> Tensor:
        grid = pixels.unflatten(3, (-1, self.side)).unflatten(2, (-1, self.side))
        x = self.embed(grid.permute(0, 2, 4, 1, 3, 5).flatten(3).flatten(1, 2))
        x = torch.cat([self.class_token.expand(len(x), -1, -1), x], 1) + self.positions
        return self.head(self.stack(x)[:, 0])


class Whisper(nn.Module):
    def __init__(self, body: nn.Module) -> None:
        super().__init__()
        self.stem = nn.Sequential(body.conv1, nn.GELU(), body.conv2, nn.GELU())
        self.positions, self.stack, self.norm = body.embed_positions, Stack(body), body.layer_norm

    def forward(self, features: Tensor) -> Tensor:
        return self.norm(self.stack((self.stem(features).transpose(1, 2) + self.positions.weight).contiguous()))


def convolutional(body: nn.Module) -> nn.Module:
    if hasattr(body, "resnet"):
        body = nn.Sequential(body.resnet.embedder, *body.resnet.encoder.stages, body.resnet.pooler, body.classifier)
    for module in list(body.modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(module.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(module, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(module, norm_name, nn.Identity())
    return body.to(memory_format=torch.channels_last)


Form = Callable[[nn.Module], nn.Module]
TRANSFORMERS: dict[str, Form] = {
    "minilm": Bert,
    "bert": Bert,
    "distilbert": DistilBert,
    "gpt2": Gpt2,
    "vit": Vit,
    "whisper": Whisper,
}


class PlainForm(nn.Module):
    """Computes in `dtype`, between fp32 inputs and outputs as the ONNX model has them. Uses up the network."""

    def __init__(self, name: str, network: Network, dtype: torch.dtype) -> None:
        super().__init__()
        self.body = TRANSFORMERS.get(name, convolutional)(network.body).to(dtype)
        self.dtype = dtype
        self.layout = torch.preserve_format if name in TRANSFORMERS else torch.channels_last
        self.eval().requires_grad_(False)

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        outputs = self.body(
            *(x.to(self.dtype, memory_format=self.layout) if x.is_floating_point() else x for x in inputs)
        )
        return [output.float() for output in (outputs if isinstance(outputs, tuple) else (outputs,))]
