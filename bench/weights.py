"""Gives a network its weights.

`python -m bench.weights MODEL FILE` saves pretrained ones in fp16, for --weights-file on a machine with no network.
"""

import argparse
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import nn

from bench.cases import MODELS, make_inputs
from bench.layers import transformer_layers
from bench.networks import Network


def load_network(name: str, weights: str | Path) -> Network:
    network = Network(name, pretrained=weights == "pretrained")
    if isinstance(weights, Path):
        network.load_state_dict(load_file(weights))
    elif weights == "seeded":
        torch.manual_seed(0)
        _randomise(network)
        _sharpen_attention(network)
        _calibrate_batch_norms(network, name)
    return network


def plant_bug(network: Network) -> str:
    """Breaks one middle layer as a wrong kernel might, and says how."""
    if layers := transformer_layers(network):
        layers[len(layers) // 2].key.weight.zero_()
        return "a plain average in place of one layer's attention"
    kernels = [m.weight for m in network.modules() if isinstance(m, nn.Conv2d) and m.kernel_size != (1, 1)]
    kernel = kernels[len(kernels) // 2]
    kernel.copy_(kernel.transpose(2, 3).clone())
    return "one convolution's rows and columns swapped"


def _randomise(network: Network) -> None:
    """The libraries' own zero biases, unit norms and tiny weights would hide broken kernels."""
    for module in network.modules():
        for name, parameter in module.named_parameters(recurse=False):
            if name == "bias":
                # Mostly active units keep a deep stack of convolutions from amplifying rounding errors.
                parameter.normal_(*((1.0, 0.3) if isinstance(module, nn.BatchNorm2d) else (0.0, 0.1)))
            elif name == "layer_scale":
                parameter.uniform_(0.3, 0.7)
            elif isinstance(module, nn.LayerNorm | nn.BatchNorm2d):
                parameter.uniform_(0.7, 1.3)
            elif isinstance(module, nn.Linear | nn.Conv1d | nn.Conv2d):
                parameter.normal_(0, parameter[0].numel() ** -0.5)
            else:  # embeddings, and GPT-2's products, which are stored transposed
                parameter.normal_(0, len(parameter) ** -0.5 if hasattr(module, "bias") else 0.5)


def _sharpen_attention(network: Network) -> None:
    """Peaked attention, in branches small enough that tokens stay distinct."""
    for layer in transformer_layers(network):
        layer.query.weight.mul_(2.5)
        layer.out.weight.mul_(0.5)
        layer.down.weight.mul_(0.5)


def _calibrate_batch_norms(network: Network, name: str) -> None:
    """Measured statistics, as training leaves them, keep activations near 1 at every depth."""
    norms = [module for module in network.modules() if isinstance(module, nn.BatchNorm2d)]
    if not norms:
        return
    for norm in norms:
        norm.momentum = 1.0
        norm.train()
    network(*map(torch.from_numpy, make_inputs(name, batch=4, tokens=0, seed=1).values()))
    network.eval()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.weights", description=__doc__)
    parser.add_argument("model", choices=[name for name, model in MODELS.items() if model.hub_name])
    parser.add_argument("file", type=Path)
    arguments = parser.parse_args()
    save_file(load_network(arguments.model, "pretrained").half().state_dict(), arguments.file)


if __name__ == "__main__":
    main()
