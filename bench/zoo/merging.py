"""Joins a decoder's first step and its later steps under an If, as the published merged decoders are."""

import hashlib

import numpy as np
from onnx import GraphProto, ModelProto, TensorProto, helper, numpy_helper


def merge_decoders(first: ModelProto, later: ModelProto) -> ModelProto:
    """The arms share their weights. Outputs that only the first step has are empty in the later ones."""
    weights: dict[str, TensorProto] = {}
    names = [output.name for output in first.graph.output]
    arms = {
        "else_branch": _arm(first.graph, "first", names, weights),
        "then_branch": _arm(later.graph, "later", names, weights),
    }
    inputs = {port.name: port for port in (*later.graph.input, *first.graph.input)}
    graph = helper.make_graph(
        [helper.make_node("If", ["use_cache_branch"], names, None, None, None, None, **arms)],
        "merged",
        [*inputs.values(), helper.make_tensor_value_info("use_cache_branch", TensorProto.BOOL, [1])],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names],
        list(weights.values()),
    )
    return helper.make_model(graph, ir_version=first.ir_version, opset_imports=first.opset_import)


def _arm(graph: GraphProto, prefix: str, outputs: list[str], weights: dict[str, TensorProto]) -> GraphProto:
    renamed = {"": ""} | {port.name: port.name for port in graph.input}
    for tensor in graph.initializer:
        name = "weights." + hashlib.sha256(tensor.raw_data + str(tensor.dims).encode()).hexdigest()[:12]
        renamed[tensor.name] = name
        tensor.name = name
        weights[name] = tensor
    nodes = list(graph.node)
    empty = numpy_helper.from_array(np.zeros((0, 1, 1, 1), np.float32))
    given = {output.name for output in graph.output}
    nodes += [helper.make_node("Constant", [], [name], value=empty) for name in outputs if name not in given]
    for node in nodes:
        for names in (node.input, node.output):
            names[:] = [renamed.get(name, f"{prefix}.{name}") for name in names]
    ports = [helper.make_tensor_value_info(f"{prefix}.{name}", TensorProto.FLOAT, None) for name in outputs]
    return helper.make_graph(nodes, prefix, [], ports)
