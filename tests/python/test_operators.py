"""What ONNX's own cases leave out, against ONNX Runtime or ONNX's reference evaluator."""

import ml_dtypes
import numpy as np
import pytest

import glowplug
from single_node import Node, assert_agree, floats, integers, restart_numbers

restart_numbers()
f32, i32 = np.float32, np.int32
TIES = integers(np.int8, 5, 40, low=0, high=6)
IMAGE = floats(2, 3, 12, 10)
ROIS = f32([[0, 0, 9, 11], [2.5, 1, 4, 3], [-3, -2, 20, 6], [5, 5, 5, 5]])
BOXES, SCORES = abs(floats(2, 200, 4, scale=5)), floats(2, 3, 200)


def recurrent(name, gates, *, directions=1, lengths=None, more=(), steps=6, **attributes):
    size = 5
    weights = floats(directions, gates * size, 4), floats(directions, gates * size, size)
    rest = floats(directions, 2 * gates * size), lengths, floats(directions, 3, size), *more
    outputs = 3 if name == "LSTM" else 2
    return Node(
        name, floats(steps, 3, 4), *weights, *rest, outputs=outputs, weights=[1, 2], hidden_size=size, **attributes
    )


BOTH_WAYS = {"directions": 2, "direction": "bidirectional", "lengths": i32([6, 2, 4])}
AGAINST_ONNXRUNTIME = [
    recurrent("RNN", 1, **BOTH_WAYS, activations=["Relu", "LeakyRelu"], activation_alpha=[0.3]),
    recurrent("GRU", 3, **BOTH_WAYS),
    recurrent("GRU", 3, direction="reverse", linear_before_reset=1, clip=0.7),
    recurrent("LSTM", 4, **BOTH_WAYS, more=[floats(2, 3, 5), floats(2, 15)]),
    recurrent("LSTM", 4, steps=19, **BOTH_WAYS | {"lengths": i32([19, 2, 12])}),
    recurrent("GRU", 3, steps=8),
    recurrent("LSTM", 4, input_forget=1, clip=0.9),
    recurrent(
        "LSTM", 4, activations=["HardSigmoid", "Softsign", "Tanh"], activation_alpha=[0.3], activation_beta=[0.4]
    ),
    Node("TopK", TIES.astype(f32), [7], outputs=2),
    Node("TopK", TIES.astype(np.int64), [3], outputs=2, axis=0, largest=0),
    Node("TopK", floats(3, 4), [0], outputs=2),
    Node("Unique", TIES, outputs=4, sorted=0),
    Node("Unique", TIES[:2], outputs=4, axis=1),
    Node("Unique", np.array(["b", "a", "b", ""], object), outputs=4),
    Node("NonMaxSuppression", BOXES, SCORES, [2**63 - 1], f32([0.3]), f32([0.5])),
    Node("NonMaxSuppression", BOXES, SCORES, [4], f32([0.1]), center_point_box=1),
    Node("NonMaxSuppression", BOXES, SCORES, [10], f32([0.3]), f32([99])),
    Node("NonMaxSuppression", BOXES, SCORES),
    Node("RoiAlign", IMAGE, ROIS, [0, 1, 1, 0], output_height=3, output_width=2),
    Node("RoiAlign", IMAGE, ROIS, [0, 1, 1, 0], opset=11, output_height=2, sampling_ratio=2, spatial_scale=0.5),
    Node("RoiAlign", IMAGE, ROIS[:0], np.int64([]), output_height=2),
    Node("MaxRoiPool", IMAGE, np.c_[f32([0, 1, 1, 0]), ROIS], pooled_shape=[3, 2], spatial_scale=0.8),
    *(
        Node("GridSample", IMAGE, floats(2, 4, 5, 2), mode=mode, padding_mode=padding, align_corners=corners)
        for mode in ("linear", "nearest")
        for padding in ("zeros", "border", "reflection")
        for corners in (0, 1)
    ),
    Node("Det", f32([np.eye(5)[::-1], np.ones((5, 5)), floats(5, 5)])),
    Node("Cast", np.array(["1e3", "-7.5", "+INF", "nan"], object), to=1),
    Node("Cast", np.array(["9007199254740993", "-4"], object), to=7),
    Node("Cast", [-5, 2**53 + 1], to=8),
    Node(
        "MatMulInteger", integers(np.uint8, 2, 5, 300), integers(np.uint8, 300, 7), np.uint8(3), integers(np.uint8, 7)
    ),
    Node("DynamicQuantizeLinear", np.zeros(4, f32), outputs=3),
    Node(
        "StringNormalizer", np.array(["the", "Cat"], object), stopwords=["THE"], case_change_action="UPPER", locale="C"
    ),
    Node("RegexFullMatch", np.array(["é1", "É22", "e", "é" + "1" * 200_000], object), pattern=r"(?i).\d+"),
    Node("Attention", *(floats(1, 2, 5, 300, scale=0.3) for _ in range(3)), opset=23, is_causal=1),
    Node("LayerNormalization", floats(3, 8), floats(8), floats(8), opset=14),
    Node("SimplifiedLayerNormalization", floats(3, 8), floats(8)),
]


@pytest.mark.parametrize("node", AGAINST_ONNXRUNTIME, ids=str)
def test_agrees_with_onnxruntime(device, node):
    assert_agree(node.run(device), node.by_onnxruntime())


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ij,jk,kl", [(2, 3), (3, 4), (4, 5)]),
        ("bhid, bhjd -> bhij", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("...ij,...j->...i", [(2, 1, 3, 4), (5, 4)]),
        ("iij,Jk", [(3, 3, 2), (4, 5)]),
        ("ij,ij->", [(3, 1), (3, 4)]),
        ("i,j->ji", [(3,), (0,)]),
    ],
)
def test_einsum(device, equation, shapes):
    operands = [floats(*shape) for shape in shapes]
    assert_agree(Node("Einsum", *operands, equation=equation).run(device), [np.einsum(equation, *operands)])


@pytest.mark.parametrize("length", [1, 7, 400, 1031])
@pytest.mark.parametrize("weights", [[], [1]], ids=["open", "fixed"])
def test_fourier_transforms_of_any_length(device, length, weights):
    signal = floats(2, 500, 2)
    spectrum = np.fft.fft(signal.astype(float).view(complex), length, axis=1)
    got = Node("DFT", signal, length, weights=weights).run(device)
    assert_agree(got, [np.ascontiguousarray(spectrum).view(float).astype(f32)], 1e-6)


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        (Node("Reshape", ROIS, opset=1, shape=[2, -1]), ROIS.reshape(2, 8)),
        (Node("Concat", ROIS, ROIS, opset=1), np.c_[ROIS, ROIS]),
        (Node("Pad", ROIS, opset=1, paddings=[1, 0, 0, 2]), np.pad(ROIS, [(1, 0), (0, 2)])),
        (Node("Tile", ROIS, f32(2), f32(1), opset=1), np.c_[ROIS, ROIS]),
        (Node("Cast", ROIS, opset=1, to="INT32"), ROIS.astype(i32)),
        (Node("GlobalLpPool", IMAGE, opset=1, p=1.0), abs(IMAGE).sum((2, 3), keepdims=True)),
        (Node("Add", IMAGE, f32([1, 2]), opset=1, broadcast=1, axis=0), (IMAGE.T + f32([1, 2])).T),
        (Node("Relu", ROIS, opset=1, consumed_inputs=[0]), ROIS.clip(0)),
    ],
    ids=lambda value: str(value) if isinstance(value, Node) else "",
)
def test_the_first_opset(device, node, expected):
    assert_agree(node.run(device), [expected])


def test_moving_an_8_bit_infinity_keeps_it(device):
    x = f32([[np.inf, 1], [-np.inf, 2]]).astype(ml_dtypes.float8_e5m2)
    assert Node("Transpose", x).run(device)[0].tobytes() == x.T.tobytes()


def test_a_sequence_of_no_steps_keeps_its_state(device):
    state = floats(1, 3, 5)
    node = Node("GRU", floats(0, 3, 4), floats(1, 15, 4), floats(1, 15, 5), None, None, state, outputs=2, hidden_size=5)
    assert_agree(node.run(device), [np.zeros((0, 1, 3, 5), f32), state])


@pytest.mark.parametrize(
    ("name", "inputs", "attributes", "mean", "deviation"),
    [
        ("RandomUniform", [], {"shape": [200, 100], "low": 2.0, "high": 5.0}, 3.5, 0.866),
        ("RandomNormalLike", [np.zeros(20_000)], {"mean": -1.0, "scale": 2.0}, -1, 2),
        ("Bernoulli", [np.full(20_000, 0.2, f32)], {}, 0.2, 0.4),
        ("Multinomial", [np.log(f32([[0.5, 1e-30, 0.5]]))], {"sample_size": 20_000}, 1, 1),
    ],
)
def test_random_numbers_follow_their_law_and_their_seed(device, name, inputs, attributes, mean, deviation):
    node = Node(name, *inputs, seed=3.0, **attributes)
    session = node.session(device)
    [first], [second] = session.run(None, node.feeds), session.run(None, node.feeds)
    assert (first.mean(), first.std()) == pytest.approx((mean, deviation), abs=0.03 * deviation)
    assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 0.03
    assert_agree(node.run(device), [first], 0)
    assert not np.array_equal(*(Node(name, *inputs, **attributes).run(device)[0] for _ in range(2)))


@pytest.mark.parametrize("agnostic", [0, 1])
def test_efficient_nms_keeps_the_best_of_all_classes(device, agnostic):
    boxes = f32([[[0, 0, 2, 2], [0, 0, 2, 2.1], [5, 5, 6, 6]]])
    scores = f32([[[0.9, 0.1], [0.8, 0.7], [0.05, 0.6]]])
    limits = {"score_threshold": 0.2, "iou_threshold": 0.5, "max_output_boxes": 4, "class_agnostic": agnostic}
    count, found, merits, classes = Node("EfficientNMS_TRT", boxes, scores, outputs=4, **limits).run(device)
    rows, labels = ([0, 2], [0, 1]) if agnostic else ([0, 1, 2], [0, 1, 1])
    padding = [0] * (4 - len(rows))
    assert count.tolist() == [[len(rows)]]
    assert found[0].tolist() == boxes[0, rows].tolist() + [[0] * 4] * len(padding)
    assert merits[0].tolist() == scores[0, rows, labels].tolist() + padding
    assert classes[0].tolist() == labels + padding


@pytest.mark.parametrize(
    ("node", "words"),
    [
        (Node("TopK", floats(3), [4], outputs=2), "k is 4"),
        (Node("Einsum", floats(3), equation="ij"), "'ij'"),
        (Node("Cast", np.array(["seven"], object), to=1), "seven"),
        (Node("RegexFullMatch", np.array(["a"], object), pattern=r"\pL"), r"\\p"),
        (Node("RoiAlign", IMAGE, ROIS, [0, 1, 2, 0]), "index 2"),
        (Node("com.microsoft.BeamSearch", [1]), "com.microsoft.BeamSearch"),
    ],
    ids=str,
)
def test_what_cannot_be_computed_is_explained(device, node, words):
    with pytest.raises(glowplug.Error, match=f"{node} node 'y0'.*{words}"):
        node.run(device)
