"""Seeded random graphs against ONNX's reference evaluator, fused and unfused."""

import os
import random

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import RuntimeTypeError

import glowplug
from support import PROVIDERS

COUNT = int(os.environ.get("GLOWPLUG_RANDOM_GRAPHS", "200"))
FLOATS = [np.float32, np.float32, np.float64, np.float16, ml_dtypes.bfloat16]
INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
TYPES = [*FLOATS, *INTEGERS, np.bool_]
OPSET = 21


class Graph:
    """Grows one node at a time. Floats stay small whole numbers, so that every result is exact in any order."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.values, self.inputs, self.weights, self.nodes = {}, [], [], []
        self.leaf(self.random.choice(TYPES), [self.size() for _ in range(self.random.randint(0, 4))], is_input=True)
        while len(self.nodes) < 10:
            self.grow(self.random.choice([*self.inputs[:1], *(node.output[0] for node in self.nodes[-3:])]))

    def size(self):
        return self.random.choice([0, 1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 5, 19])

    def constant(self, array, is_input=False):
        name = f"v{len(self.values)}"
        self.values[name] = np.asarray(array)
        (self.inputs if is_input else self.weights).append(name)
        return name

    def leaf(self, dtype, shape, is_input=None):
        array = self.numbers.integers(0 if np.dtype(dtype).kind in "ub" else -3, 3, shape).astype(dtype)
        return self.constant(array, self.random.random() < 0.5 if is_input is None else is_input)

    def indices(self, *values):
        return self.constant(np.int64(*values), self.random.random() < 0.2)

    def partner(self, x):
        """A value that broadcasts with x, and may be an earlier one."""
        twins = [name for name, each in self.values.items() if (each.dtype, each.shape) == (x.dtype, x.shape)]
        if self.random.random() < 0.4:
            return self.random.choice(twins)
        shape = [self.size() if size == 1 else self.random.choice([1, size]) for size in x.shape]
        return self.leaf(x.dtype, shape[self.random.randint(0, x.ndim) :])

    def propose(self, name):
        x, pick = self.values[name], self.random.choice
        kinds = [
            lambda: (pick(["Add", "Sub", "Mul", "Min", "Max", "BitwiseXor", "And"]), [name, self.partner(x)], {}),
            lambda: (pick(["Less", "Equal", "GreaterOrEqual"]), [self.partner(x), name], {}),
            lambda: (pick(["Abs", "Neg", "Relu", "Sign", "Not", "Floor"]), [name], {}),
            lambda: ("Where", [self.leaf(bool, x.shape[1:]), name, self.partner(x)], {}),
            lambda: ("Cast", [name], {"to": helper.np_dtype_to_tensor_dtype(np.dtype(pick(TYPES)))}),
            lambda: ("Expand", [name, self.indices([self.size(), *[1] * x.ndim])], {}),
            lambda: ("Flatten", [name], {"axis": self.random.randint(0, x.ndim)}),
        ]
        if x.ndim > 0:
            axis, order = self.random.randrange(x.ndim), self.random.sample(range(x.ndim), x.ndim)
            size, other = x.shape[axis], [self.size() if i == axis else n for i, n in enumerate(x.shape)]
            start, step = self.random.randint(-size, size), pick([1, 2, -1, -3])
            bounds = [start], [pick([-99, -1, 2, 99])], [axis], [step]
            places = self.numbers.integers(-size, size, other if size else 0)
            kinds += [
                lambda: ("Transpose", [name], {"perm": order}),
                lambda: ("Reshape", [name, self.indices([x.shape[i] for i in order])], {"allowzero": 1}),
                lambda: ("Slice", [name, *map(self.indices, bounds)], {}),
                lambda: ("Concat", [name, self.leaf(x.dtype, other), name], {"axis": axis}),
                lambda: ("Pad", [name, self.indices(self.numbers.integers(0, 3, 2 * x.ndim))], {}),
                lambda: ("Tile", [name, self.indices([pick([1, 1, 2]) for _ in order])], {}),
                lambda: ("Gather", [name, self.indices(places.ravel()[:3])], {"axis": axis}),
                lambda: (pick(["ReduceSum", "ReduceMax"]), [name, self.indices(order[:2])], {"keepdims": pick([0, 1])}),
                lambda: ("ArgMin", [name], {"axis": axis}),
                lambda: ("CumSum", [name, self.indices(axis)], {"reverse": pick([0, 1])}),
                lambda: ("MatMul", [name, self.leaf(x.dtype, [x.shape[-1], self.size()])], {}),
                lambda: ("NonZero", [name], {}),
            ]
        return pick(kinds)()

    def grow(self, name):
        op_type, inputs, attributes = self.propose(name)
        node = helper.make_node(op_type, inputs, [f"v{len(self.values)}"], **attributes)
        feeds = {each: self.values[each] for each in inputs}
        types = {each: self.port(each).type for each in inputs}
        try:
            inferred = onnx.shape_inference.infer_node_outputs(onnx.defs.get_schema(op_type, OPSET), node, types)
            result = np.asarray(ReferenceEvaluator(node, opsets={"": OPSET}).run(None, feeds)[0])
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError, RuntimeTypeError):
            return  # the operator does not take this type, or the evaluator no empty tensor
        result = result.astype(helper.tensor_dtype_to_np_dtype(inferred[node.output[0]].tensor_type.elem_type))
        if result.size < 3000 and result.ndim < 6 and is_exact(op_type, [*feeds.values(), result]):
            self.values[node.output[0]] = result
            self.nodes.append(node)

    def port(self, name):
        array = self.values[name]
        shape = [size if hash((size, len(name), array.ndim)) % 2 else None for size in array.shape]
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)

    def model(self, outputs):
        weights = [numpy_helper.from_array(self.values[name], name) for name in self.weights]
        graph = helper.make_graph(self.nodes, "g", map(self.port, self.inputs), map(self.port, outputs), weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=10)


def is_exact(op_type, arrays):
    """Whether the evaluator is right to the last bit. Integers may wrap, but not on their way from a float."""
    if op_type in ("Gather", "ReduceMax") and any(array.size == 0 for array in arrays):
        return False  # the evaluator loses the shape of the one, and the identity of the other
    if all(array.dtype.kind in "iub" for array in arrays):
        return True
    values = np.concatenate([array.astype(float).ravel() for array in arrays])
    return (abs(values) < 100).all() and (op_type != "Cast" or arrays[-1].dtype.kind != "u" or (values >= 0).all())


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("seed", range(COUNT))
def test_random_graph(device, seed):
    graph = Graph(seed)
    outputs = [node.output[0] for node in graph.nodes[-1::-4]]
    model = graph.model(outputs)
    for optimize in (True, False):
        providers = [(PROVIDERS[device], {"optimize": optimize})]
        session = glowplug.InferenceSession(model.SerializeToString(), providers=providers)
        results = session.run(None, {name: graph.values[name] for name in graph.inputs})
        for name, result in zip(outputs, results, strict=True):
            np.testing.assert_array_equal(result, graph.values[name], onnx.printer.to_text(model), strict=True)
