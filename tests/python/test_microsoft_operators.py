"""The operators that ONNX Runtime's optimisers and quantisers write, against ONNX Runtime."""

import ml_dtypes
import numpy as np
import pytest

from single_node import Node, assert_agree, floats, integers, restart_numbers

restart_numbers()
f32, i32, u8, i8 = np.float32, np.int32, np.uint8, np.int8


def node(name, *inputs, **attributes):
    return Node(f"com.microsoft.{name}", *inputs, **attributes)


def quantized(dtype, *shape):
    return integers(dtype, *shape), f32(0.021), dtype(5)


X = floats(2, 3, 16)
IDS = integers(i32, 2, 3, low=0, high=4)
MASK = i32([[1, 1, 1], [1, 1, 0]])
PROJECTION = floats(16, 48, scale=0.3), floats(48)
ANGLES = floats(12, 8)
ROTATION = np.cos(ANGLES), np.sin(ANGLES)
OUTPUT = f32(0.047), u8(120)
# Seven bits, since ONNX Runtime's sums of uint8 by int8 saturate on some processors.
WEIGHTS = integers(i8, 16, 48, low=-64, high=63)
SCALES = abs(floats(48, scale=0.01))


def grouped(fresh, lengths, room, *more, **attributes):
    """Four query heads of 16 on two key heads. The cache is zero beyond each sequence's past."""
    is_past = (np.arange(room) < np.array(lengths)[:, None] - fresh)[:, None, :, None]
    batch = len(lengths)
    new = floats(batch, fresh, 64), floats(batch, fresh, 32), floats(batch, fresh, 32)
    past = (floats(batch, 2, room, 16) * is_past for _ in range(2))
    sizes = i32(lengths) - 1, i32(max(lengths))
    return node("GroupQueryAttention", *new, *past, *sizes, *more, outputs=3, num_heads=4, kv_num_heads=2, **attributes)


def n_bits(bits, *zeros):
    packed = integers(u8, 6, 3, 2 * bits)
    inputs = floats(2, 40), packed, floats(18, scale=0.1), *zeros
    return node("MatMulNBits", *inputs, weights=range(1, len(inputs)), K=40, N=6, bits=bits, block_size=16)


EXACT = [
    node("Gelu", X),
    node("BiasGelu", X, floats(16)),
    node("FastGelu", X, floats(16)),
    node("QuickGelu", X, alpha=1.5),
    node("FusedMatMul", X, floats(2, 5, 16), transB=1, alpha=0.5),
    node("FusedMatMul", floats(4, 2, 3), floats(2, 4, 5), transA=1, transBatchA=1),
    node(
        "FusedConv", floats(1, 2, 5, 5), floats(3, 2, 3, 3), floats(3), activation="Clip", activation_params=[0.0, 2.0]
    ),
    node("SkipLayerNormalization", X, X[::-1], floats(16), floats(16), floats(16), outputs=[1, 0, 0, 1]),
    node("SkipSimplifiedLayerNormalization", X, X[::-1], floats(16), outputs=[1, 0, 0, 1], epsilon=0.1),
    node("EmbedLayerNormalization", IDS, MASK, *floats(3, 5, 16), *floats(2, 16), MASK, outputs=3, weights=range(2, 7)),
    node(
        "QEmbedLayerNormalization",
        *(
            IDS,
            MASK,
            *integers(u8, 3, 5, 16),
            *integers(u8, 2, 16),
            MASK,
            *abs(floats(5, scale=0.01)),
            *integers(u8, 5),
        ),
        outputs=2,
        weights=range(2, 7),
    ),
    node("Attention", X, *PROJECTION, i32([3, 2]), num_heads=2),
    node("Attention", X, *PROJECTION, i32([3, 3, 0, 1]), num_heads=2, qkv_hidden_sizes=[12, 12, 24]),
    node("Attention", X, *PROJECTION, MASK, None, floats(1, 2, 3, 3), num_heads=2, scale=0.2),
    node("Attention", X, *PROJECTION, None, floats(2, 2, 2, 4, 8), outputs=2, num_heads=2, unidirectional=1),
    node("QAttention", integers(u8, 2, 3, 16), WEIGHTS, floats(48), f32(0.002), SCALES, MASK, u8(128), num_heads=2),
    node("MultiHeadAttention", X, floats(2, 3, 16), floats(2, 3, 8), floats(40), MASK, num_heads=2),
    node("MultiHeadAttention", X, *floats(2, 2, 2, 5, 8), num_heads=2),
    node("MultiHeadAttention", *floats(3, 2, 1, 16), None, None, None, *floats(2, 2, 2, 4, 8), outputs=3, num_heads=2),
    grouped(5, [5, 5], 0),
    grouped(1, [7, 4], 6, *ROTATION, do_rotary=1),
    grouped(3, [8], 10, *ROTATION, do_rotary=1, rotary_interleaved=1, local_window_size=3, softcap=2.0),
    grouped(1, [4], 3, None, None, None, None, floats(4)),
    node("RotaryEmbedding", floats(2, 3, 32), np.int64([4]), *ROTATION),
    node("RotaryEmbedding", floats(2, 2, 3, 20), IDS.astype(int), *ROTATION, rotary_embedding_dim=16, num_heads=2),
    n_bits(4),
    n_bits(4, integers(u8, 12)),
    n_bits(4, floats(18)),
    n_bits(8, integers(u8, 18)),
    *(
        node("MatMulBnb4", X, integers(u8, 48), abs(floats(6)), K=16, N=6, block_size=16, quant_type=kind)
        for kind in (0, 1)
    ),
    node(
        "GatherBlockQuantized",
        integers(u8, 5, 16),
        IDS,
        floats(5, 2),
        integers(u8, 5, 1),
        weights=[0, 2, 3],
        block_size=16,
    ),
    node("GatherBlockQuantized", integers(u8, 5, 32), IDS, floats(5, 2), block_size=16, bits=8),
    node(
        "GatherBlockQuantized",
        integers(i8, 5, 20).astype(ml_dtypes.int4),
        IDS,
        floats(5, 2),
        weights=[0],
        block_size=16,
    ),
    node("DynamicQuantizeMatMul", X, WEIGHTS, SCALES, None, floats(48)),
    node("MatMulIntegerToFloat", integers(u8, 3, 16), WEIGHTS, f32(0.01), SCALES, u8(7), None, floats(48)),
    node(
        "QGemm",
        *quantized(u8, 3, 16),
        WEIGHTS.T,
        SCALES,
        np.zeros(48, i8),
        integers(i32, 48, low=0, high=999),
        transB=1,
    ),
]
ROUNDED = [
    node("QLinearAdd", *quantized(u8, 4, 30), *quantized(u8, 30), f32(0.047), u8(3)),
    node("QLinearMul", *quantized(i8, 4, 30), *quantized(i8, 4, 1), f32(0.047), i8(3)),
    node("QLinearSigmoid", *quantized(i8, 50), f32(1 / 256), i8(-128)),
    node("QLinearGlobalAveragePool", *quantized(u8, 2, 3, 4, 5), *OUTPUT, channels_last=1),
    node("QLinearConcat", *OUTPUT, *quantized(u8, 2, 3), *quantized(u8, 2, 5), axis=1),
    node("QGemm", *quantized(u8, 3, 16), WEIGHTS, f32(0.001), i8(1), None, *OUTPUT, alpha=0.5),
]


@pytest.mark.parametrize("case", EXACT, ids=str)
def test_agrees_with_onnxruntime(device, case):
    assert_agree(case.run(device), case.by_onnxruntime())


@pytest.mark.parametrize("case", ROUNDED, ids=str)
def test_quantised_results_differ_by_at_most_one_step_and_seldom(device, case):
    [got], [want] = case.run(device), case.by_onnxruntime()
    np.testing.assert_allclose(got, want, rtol=0, atol=1, strict=True)
    assert np.mean(got != want) < 0.05


def test_an_lstm_with_quantised_weights_is_that_of_their_values(device):
    x, weights, scales = (
        floats(4, 2, 3),
        (integers(i8, 1, 3, 20, low=-64, high=63), integers(i8, 1, 5, 20, low=-64, high=63)),
        abs(floats(1, 20, scale=0.003)),
    )
    real = [(matrix * scales).transpose(0, 2, 1) for matrix in weights]
    quantization = (scales, np.zeros((1, 20), i8)) * 2
    case = node("DynamicQuantizeLSTM", x, *weights, *[None] * 5, *quantization, outputs=3, hidden_size=5)
    assert_agree(case.run(device), Node("LSTM", x, *real, outputs=3, hidden_size=5).by_onnxruntime())
    assert_agree(case.run(device), case.by_onnxruntime(), 0.03)  # it also rounds the activations to 8 bits
