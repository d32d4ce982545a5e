"""Times single operators on the CPU beside ONNX Runtime, small and large. Run with `python -m bench.operators`."""

import argparse
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

import glowplug
from bench.cases import TOLERANCES, Arrays, relative_error

_SETTLING_SECONDS = 0.08  # lets the other side's thread pool stop spinning
_ROUNDS = 3
_ROUND_SECONDS = 0.01
_random = np.random.default_rng(0)


@dataclass(frozen=True)
class Sample:
    """One node, in ONNX's text syntax. Its operands are the inputs and the constants, by name."""

    node: str
    inputs: Arrays
    constants: Arrays = field(default_factory=dict)

    @property
    def label(self) -> str:
        small = (f"{name}={array.tolist()}" for name, array in self.constants.items() if array.size <= 4)
        return " ".join([self.node, *("x".join(map(str, array.shape)) for array in self.inputs.values()), *small])

    def model(self) -> bytes:
        node = onnx.parser.parse_node(self.node if " = " in self.node else f"y = {self.node}")
        inputs = [
            onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in self.inputs.items()
        ]
        constants = [onnx.numpy_helper.from_array(array, name) for name, array in self.constants.items()]
        outputs = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output]
        graph = onnx.helper.make_graph([node], "sample", inputs, outputs, constants)
        model = onnx.helper.make_model(graph, ir_version=10, opset_imports=[onnx.helper.make_opsetid("", 21)])
        return bytes(onnx.shape_inference.infer_shapes(model).SerializeToString())


def _floats(*shape: int, scale: float = 1) -> NDArray[np.float32]:
    return _random.standard_normal(shape, np.float32) * np.float32(scale)


def _ints(*values: int) -> NDArray[np.int64]:
    return np.array(values, np.int64)


def _reductions(side: int) -> Iterator[Sample]:
    cube = {"x": _floats(side, side, 2 * side)}
    for axes in ((0,), (1,), (2,), (0, 2), (0, 1, 2)):
        yield Sample("ReduceSum(x, axes)", cube, {"axes": _ints(*axes)})
    for axis in range(3):
        yield Sample("ReduceMax(x, axes)", cube, {"axes": _ints(axis)})
        yield Sample(f"ArgMax<axis={axis}>(x)", cube)
        yield Sample(f"Softmax<axis={axis}>(x)", cube)
        yield Sample("CumSum(x, axis)", cube, {"axis": np.array(axis)})
    yield Sample("ReduceMean(x, axes)", {"x": _floats(side**3, 4)}, {"axes": _ints(1)})
    yield Sample("LayerNormalization(x, scale)", cube, {"scale": _floats(2 * side)})
    yield Sample("y, at = TopK(x, k)", {"x": _floats(side, 2 * side**2)}, {"k": _ints(5)})


def _elementwise(side: int) -> Iterator[Sample]:
    x = _floats(side, side, 2 * side)
    for name in ("Relu", "Sigmoid", "Tanh", "Exp", "Erf", "Gelu", "HardSwish", "LeakyRelu", "Softplus", "Elu"):
        yield Sample(f"{name}(x)", {"x": x})
    for target in (onnx.TensorProto.FLOAT16, onnx.TensorProto.INT32):
        yield Sample(f"Cast<to={target}>(x)", {"x": x})
    yield Sample("Add(x, z)", {"x": x, "z": _floats(side, 1)})
    yield Sample("Less(x, z)", {"x": x, "z": _floats(*x.shape)})
    yield Sample("Where(mask, x, z)", {"mask": x > 0, "x": x, "z": _floats(*x.shape)})
    yield Sample("QuantizeLinear(x, scale)", {"x": x}, {"scale": np.array(0.125, np.float32)})


def _movement(side: int) -> Iterator[Sample]:
    cube = {"x": _floats(side, side, 2 * side)}
    for order in ([1, 0, 2], [0, 2, 1], [2, 1, 0]):
        yield Sample(f"Transpose<perm={order}>(x)", cube)
    yield Sample("Transpose<perm=[2, 0, 1]>(x)", {"x": _floats(8 * side, 8 * side, 3)})
    for axis in (0, 2):
        yield Sample(f"Gather<axis={axis}>(x, at)", cube | {"at": _random.integers(0, side, side)})
        yield Sample(f"Concat<axis={axis}>(x, x)", cube)
    yield Sample("GatherElements<axis=2>(x, at)", cube | {"at": _random.integers(0, side, (side, side, side))})
    updates: Arrays = {"at": _random.integers(0, side, (side, side, side)), "z": _floats(side, side, side)}
    yield Sample('ScatterElements<axis=2, reduction="add">(x, at, z)', cube | updates)
    yield Sample("Pad(x, pads)", cube, {"pads": _ints(0, 1, 1, 0, 1, 1)})
    yield Sample('Einsum<equation="bij,bkj->bik">(x, x)', cube)
    yield Sample('Einsum<equation="bij,bij->bi">(x, x)', cube)


def _images(side: int) -> Iterator[Sample]:
    image = {"x": _floats(1, side, side, side)}
    for mode in ("nearest", "linear", "cubic"):
        yield Sample(f'Resize<mode="{mode}">(x, "", by)', image, {"by": np.array([1, 1, 2, 2], np.float32)})
    for name in ("MaxPool", "AveragePool"):
        yield Sample(f"{name}<kernel_shape=[2, 2], strides=[2, 2]>(x)", image)
        yield Sample(f"{name}<kernel_shape=[3, 3], pads=[1, 1, 1, 1]>(x)", image)
    yield Sample("GlobalAveragePool(x)", image)
    yield Sample("InstanceNormalization(x, w, w)", image, {"w": _floats(side)})
    yield Sample("Conv<pads=[1, 1, 1, 1]>(x, w)", image, {"w": _floats(side, side, 3, 3)})
    yield Sample(f"Conv<group={side}>(x, w)", image, {"w": _floats(side, 1, 3, 3)})
    yield Sample(f"Conv<group={side}>(x, w)", image, {"w": _floats(2 * side, 1, 3, 3)})
    yield Sample(f"Conv<group={side // 4}>(x, w)", image, {"w": _floats(side, 4, 3, 3)})
    yield Sample("Conv(x, w)", image, {"w": _floats(3, side, 3, 3)})
    yield Sample("Conv<dilations=[6, 6], pads=[6, 6, 6, 6]>(x, w)", image, {"w": _floats(side, side, 3, 3)})
    yield Sample("Conv(x, w)", {"x": _floats(1, side, side**2)}, {"w": _floats(side, side, 7)})
    yield Sample("Conv<group=3>(x, w)", {"x": _floats(1, 3, 4 * side, 4 * side)}, {"w": _floats(3, 1, 5, 5)})
    for kernel in (2, 4):
        attributes = f"kernel_shape=[{kernel}, {kernel}], strides=[2, 2]"
        yield Sample(f"ConvTranspose<{attributes}>(x, w)", image, {"w": _floats(side, side, kernel, kernel)})


def _products(side: int) -> Iterator[Sample]:
    size = 4 * side
    for name, gates in (("LSTM", 4), ("GRU", 3)):
        weights = {key: _floats(1, gates * size, size, scale=size**-0.5) for key in "wr"}
        yield Sample(f"{name}<hidden_size={size}>(x, w, r)", {"x": _floats(side, 1, size)}, weights)
    yield Sample("MatMul(x, z)", {"x": _floats(size, size), "z": _floats(size, size)})
    yield Sample("MatMul(x, z)", {"x": _floats(1, 4 * size), "z": _floats(4 * size, 4 * size)})
    yield Sample("MatMul(x, z)", {"x": _floats(4 * size, 4 * size), "z": _floats(4 * size, 1)})
    levels = {"w": _random.integers(-64, 64, (2 * size, 2 * size), np.int8), "zero": np.array(100, np.uint8)}
    yield Sample("MatMulInteger(x, w, zero)", {"x": _random.integers(0, 256, (2 * side, 2 * size), np.uint8)}, levels)
    yield Sample("MatMulInteger(x, x)", {"x": _random.integers(0, 256, (size, size), np.uint8)})


def _irregular(side: int) -> Iterator[Sample]:
    image = {"x": _floats(1, side // 2, side, side)}
    yield Sample('Pad<mode="reflect">(x, pads)', image, {"pads": _ints(0, 0, 2, 2, 0, 0, 2, 2)})
    yield Sample("GridSample(x, grid)", image | {"grid": np.tanh(_floats(1, side, side, 2))})
    yield Sample('Resize<mode="linear", antialias=1>(x, "", by)', image, {"by": np.array([1, 1, 0.4, 0.4], np.float32)})
    corners = np.abs(_floats(side, 2, scale=side / 4))
    boxes: Arrays = {"boxes": np.hstack([corners, corners + side / 4]), "of": np.zeros(side, np.int64)}
    yield Sample("RoiAlign<output_height=7, output_width=7, sampling_ratio=2>(x, boxes, of)", image | boxes)
    yield Sample("NonZero(x)", {"x": _floats(side, side, side) > 0})
    yield Sample("DFT(x)", {"x": _floats(16, side**2, 1)})
    yield Sample("MatMul(doubles, doubles)", {"doubles": _random.standard_normal((4 * side, 4 * side))})


def _best_microseconds(session: Any, inputs: Arrays) -> float:
    time.sleep(_SETTLING_SECONDS)
    times: list[float] = []
    deadline = time.perf_counter() + _ROUND_SECONDS
    while not times or time.perf_counter() < deadline:
        start = time.perf_counter()
        session.run(None, inputs)
        times.append(time.perf_counter() - start)
    return min(times) * 1e6


def _compare(sample: Sample, threads: int) -> bool:
    """Prints a row, and says whether the two sides agree."""
    sessions = []
    for runtime in (glowplug, onnxruntime):
        options = runtime.SessionOptions()
        options.intra_op_num_threads = threads
        sessions.append(runtime.InferenceSession(sample.model(), options, ["CPUExecutionProvider"]))
    got, expected = (session.run(None, sample.inputs) for session in sessions)
    error = relative_error(got, expected)
    rounds = [[_best_microseconds(session, sample.inputs) for session in sessions] for _ in range(_ROUNDS)]
    ours, theirs = np.min(rounds, axis=0)
    print(f"{ours:9.1f} {theirs:9.1f} {theirs / ours:6.2f} {error:8.1e}  {sample.label}", flush=True)
    return error < TOLERANCES["fp32"]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.operators", description=__doc__)
    parser.add_argument("words", nargs="*", help="time only the rows that hold one of these")
    parser.add_argument("--threads", type=int, default=1, help="for both sides; default: 1")
    arguments = parser.parse_args()
    families = (_reductions, _elementwise, _movement, _images, _products, _irregular)
    samples = [sample for side in (8, 64) for family in families for sample in family(side)]
    chosen = [each for each in samples if any(word in each.label for word in arguments.words or [""])]
    print("  ours us    ORT us  ratio    error")
    agreements = [_compare(sample, arguments.threads) for sample in chosen]
    return 0 if all(agreements) else 1


if __name__ == "__main__":
    sys.exit(main())
