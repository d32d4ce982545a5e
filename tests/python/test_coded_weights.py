"""Products of float activations and quantised weights, which the CPU reads without expanding them."""

import ml_dtypes
import numpy as np
import onnx
import pytest

from single_node import Node, assert_agree, floats, integers
from support import program_json

DEPTH, COLUMNS, BLOCK = 96, 70, 32
BLOCKS = DEPTH // BLOCK


def n_bits(rows, bits, has_zeros):
    codes = integers(np.uint8, COLUMNS, BLOCKS, BLOCK * bits // 8)
    zeros = [integers(np.uint8, COLUMNS, -(-BLOCKS * bits // 8))] if has_zeros else []
    inputs = floats(rows, DEPTH), codes, floats(COLUMNS, BLOCKS, scale=2.0**-bits), *zeros
    sizes = {"K": DEPTH, "N": COLUMNS, "bits": bits, "block_size": BLOCK}
    return Node("com.microsoft.MatMulNBits", *inputs, weights=range(1, len(inputs)), **sizes)


def tactic_of(case):
    onnx.save(case.model, "model.onnx")
    [segment] = program_json("explain", "model.onnx", "--device=cpu")["segments"]
    [kernel] = segment["kernels"]
    return kernel["tactic"]


@pytest.mark.parametrize("rows", [1, 4, 19])
@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_matmul_n_bits(rows, bits, has_zeros):
    case = n_bits(rows, bits, has_zeros)
    case.model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = DEPTH
    assert_agree(case.run("cpu"), case.by_onnxruntime())
    assert tactic_of(case) == f"GEMM, {bits}-bit weights"


@pytest.mark.parametrize(("dtype", "bits"), [(ml_dtypes.int4, 4), (np.int8, 8)])
def test_dequantized_blocks(dtype, bits):
    codes, scales = integers(np.int8, DEPTH, COLUMNS, low=-8, high=7), floats(BLOCKS, COLUMNS, scale=0.1)
    case = Node("DequantizeLinear", codes.astype(dtype), scales, weights=[0, 1], axis=0, block_size=BLOCK)
    graph = case.model.graph
    graph.node.append(onnx.helper.make_node("MatMul", ["x", "y0"], ["y"]))
    graph.input.append(onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["n", DEPTH]))
    graph.output[0].name = "y"
    case.feeds = {"x": floats(3, DEPTH)}
    assert_agree(case.run("cpu"), [case.feeds["x"] @ (codes * scales.repeat(BLOCK, 0))])
    assert tactic_of(case) == f"GEMM, {bits}-bit weights"
