"""Times one token through 4-bit products on the GPU, beside PyTorch in fp16. Run with `python -m bench.four_bit`."""

import argparse
import sys

import numpy as np
import onnx
from numpy.typing import NDArray

import glowplug
from bench.arguments import positive
from bench.cases import TOLERANCES, relative_error

_ZERO_POINT = 8


def make_chain(side: int, count: int, block: int) -> tuple[bytes, list[NDArray[np.float16]]]:
    """The model, and the [out, in] weights that it stands for. Each product waits for the one before."""
    random = np.random.default_rng(0)
    nodes, constants, weights = [], [], []
    for index in range(count):
        levels = random.integers(1, 16, (side, side // block, block), np.uint8)
        gain = 1 / (4.32 * side**0.5)  # 4.32 is the levels' deviation
        scales = (gain * random.uniform(0.7, 1.3, (side, side // block))).astype(np.float16)
        weights.append(((levels - np.float32(_ZERO_POINT)) * scales[..., None]).astype(np.float16).reshape(side, side))
        arrays = {f"levels{index}": levels[..., ::2] | levels[..., 1::2] << 4, f"scales{index}": scales.ravel()}
        constants += [onnx.numpy_helper.from_array(array, name) for name, array in arrays.items()]
        node = f"x{index + 1} = com.microsoft.MatMulNBits<K = {side}, N = {side}, bits = 4, block_size = {block}>"
        nodes.append(f"{node}(x{index}, {', '.join(arrays)})")
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
        chain (float16[1,{side}] x0) => (float16[1,{side}] x{count}) {{ {" ".join(nodes)} }}""")
    model.graph.initializer.extend(constants)
    return model.SerializeToString(), weights


def peer_ms(x: NDArray[np.float16], weights: list[NDArray[np.float16]]) -> float:
    import torch

    from bench.torch_peer import Graph

    matrices = [torch.from_numpy(matrix).cuda() for matrix in weights]

    def chain(y: torch.Tensor) -> list[torch.Tensor]:
        for matrix in matrices:
            y = torch.nn.functional.linear(y, matrix)
        return [y]

    return Graph(chain, [torch.from_numpy(x).cuda()]).median_ms()


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.four_bit", description=__doc__)
    parser.add_argument("--side", type=positive, default=4096, help="default: 4096")
    parser.add_argument("--count", type=positive, default=16, help="different weights; default: 16, which overflow L2")
    parser.add_argument("--block", type=int, choices=[16, 32, 64, 128], default=32, help="default: 32")
    parser.add_argument("--no-peer", action="store_true", help="time and check Glowplug alone")
    arguments = parser.parse_args()
    if arguments.side % arguments.block != 0:
        parser.error("--side must be a multiple of --block")

    model, weights = make_chain(arguments.side, arguments.count, arguments.block)
    x = expected = np.random.default_rng(1).standard_normal((1, arguments.side)).astype(np.float16)
    for matrix in weights:
        expected = (expected.astype(np.float32) @ matrix.T.astype(np.float32)).astype(np.float16)
    session = glowplug.InferenceSession(model, providers=["GlowplugExecutionProvider"])
    session.warm_up({"x0": x})
    error = relative_error(session.run(None, {"x0": x}), [expected])
    ours = session.measure_engine({"x0": x}) * 1e6 / arguments.count
    print(f"4-bit {arguments.side}x{arguments.side}: {ours:.2f} us a product, error {error:.1e}", flush=True)
    if not error < TOLERANCES["fp16"]:
        print("FAILED")
        return 1
    if not arguments.no_peer:
        theirs = peer_ms(x, weights) * 1e3 / arguments.count
        print(f"PyTorch in fp16: {theirs:.2f} us a product, ratio {theirs / ours:.2f}x")
    return 0


if __name__ == "__main__":
    sys.exit(main())
