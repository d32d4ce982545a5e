"""Makes a model small enough to carry.

A small model's large tensors are rounded to fp16. A large one's keep a sample of their values, and are drawn from that.
"""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import GraphProto, TensorProto, numpy_helper

_SMALL_FILE_BYTES = 21 << 20
_WHOLE_TENSOR = 8192
_SAMPLE = 1024


def thin(source: Path, target: Path) -> None:
    model = onnx.load(source)
    random = np.random.default_rng(0)
    for tensor in _large_tensors(model.graph):
        values = numpy_helper.to_array(tensor).ravel()
        if source.stat().st_size > _SMALL_FILE_BYTES:
            kept, how = random.choice(values, _SAMPLE), "sampled"
        elif values.dtype == np.float32:
            kept, how = values.astype(np.float16), "rounded"
        else:
            continue
        tensor.CopyFrom(TensorProto(name=tensor.name, dims=tensor.dims, data_type=tensor.data_type, doc_string=how))
        tensor.raw_data = kept.tobytes()
    onnx.save(model, target)


def refill(source: Path, target: Path) -> None:
    model = onnx.load(source)
    random = np.random.default_rng(0)
    for tensor in _large_tensors(model.graph):
        if tensor.doc_string == "rounded":
            tensor.raw_data = np.frombuffer(tensor.raw_data, np.float16).astype(np.float32).tobytes()
        elif tensor.doc_string == "sampled":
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
