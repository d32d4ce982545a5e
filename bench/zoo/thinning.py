"""Makes a model small enough to carry: each large tensor keeps a sample of its values, and is drawn from that again."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import GraphProto, TensorProto, numpy_helper

_WHOLE_FILE_BYTES = 10 << 20
_WHOLE_TENSOR = 8192
_SAMPLE = 1024


def thin(source: Path, target: Path) -> None:
    model = onnx.load(source)
    if source.stat().st_size > _WHOLE_FILE_BYTES:
        random = np.random.default_rng(0)
        for tensor in _large_tensors(model.graph):
            sample = random.choice(numpy_helper.to_array(tensor).ravel(), _SAMPLE)
            tensor.CopyFrom(TensorProto(name=tensor.name, dims=tensor.dims, data_type=tensor.data_type))
            tensor.raw_data, tensor.doc_string = sample.tobytes(), "sample"
    onnx.save(model, target)


def refill(source: Path, target: Path) -> None:
    model = onnx.load(source)
    random = np.random.default_rng(0)
    for tensor in _large_tensors(model.graph):
        if tensor.doc_string == "sample":
            sample = np.frombuffer(tensor.raw_data, onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type))
            tensor.raw_data = sample[random.integers(0, _SAMPLE, math.prod(tensor.dims), np.uint16)].tobytes()
    onnx.save(model, target)


def _large_tensors(graph: GraphProto) -> Iterator[TensorProto]:
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    for tensor in (*graph.initializer, *(attribute.t for attribute in attributes)):
        if math.prod(tensor.dims) > _WHOLE_TENSOR:
            yield tensor
    for attribute in attributes:
        if attribute.HasField("g"):
            yield from _large_tensors(attribute.g)
