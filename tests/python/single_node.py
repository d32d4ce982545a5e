"""Models of one node, and their comparison with another runtime."""

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import glowplug
from support import CPU, PROVIDERS

_generator = np.random.default_rng(0)


def restart_numbers():
    """So that a test's numbers do not depend on which others have been collected or run."""
    _generator.bit_generator.state = np.random.default_rng(0).bit_generator.state


def floats(*shape, scale=1.0):
    return (scale * _generator.standard_normal(shape)).astype(np.float32)


def integers(dtype, *shape, low=None, high=None):
    limits = np.iinfo(dtype)
    bounds = (limits.min if low is None else low, limits.max if high is None else high)
    return _generator.integers(*bounds, shape, dtype, endpoint=True)


class Node:
    """An operator with its inputs (None for one left out) and attributes. Those in `weights` are initializers."""

    def __init__(self, name, *inputs, outputs=1, weights=(), opset=21, **attributes):
        self.name = name
        domain, _, op_type = name.rpartition(".")
        names = ["" if value is None else f"x{i}" for i, value in enumerate(inputs)]
        arrays = {label: np.asarray(value) for label, value in zip(names, inputs, strict=True) if label}
        stored = [numpy_helper.from_array(arrays.pop(f"x{i}"), f"x{i}") for i in weights]
        self.feeds = arrays
        results = [f"y{i}" if is_given else "" for i, is_given in enumerate(_as_flags(outputs))]
        graph = helper.make_graph(
            [helper.make_node(op_type, names, results, domain=domain, **attributes)],
            "g",
            [_port(label, array) for label, array in arrays.items()],
            [helper.make_empty_tensor_value_info(label) for label in results if label],
            stored,
        )
        opsets = {"": opset, "com.microsoft": 1, "ai.onnx.ml": 3}
        imports = [helper.make_opsetid(*pair) for pair in opsets.items()]
        self.model = helper.make_model(graph, opset_imports=imports, ir_version=10)

    def __str__(self):
        return self.name.rpartition(".")[2]

    def session(self, device):
        return glowplug.InferenceSession(self.model.SerializeToString(), providers=[PROVIDERS[device]])

    def run(self, device):
        return self.session(device).run(None, self.feeds)

    def by_onnxruntime(self):
        return onnxruntime.InferenceSession(self.model.SerializeToString(), providers=[CPU]).run(None, self.feeds)

    def by_reference(self):
        return ReferenceEvaluator(self.model).run(None, self.feeds)


def _as_flags(outputs):
    return [True] * outputs if isinstance(outputs, int) else outputs


def _port(name, array):
    """Its sizes are left open, as most exports leave some."""
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), [None] * array.ndim)


def assert_agree(got, want, tolerance=1e-4):
    """Floats agree within the tolerance, and all else exactly."""
    for ours, theirs in zip(got, want, strict=True):
        if np.asarray(theirs).dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, strict=True)
        else:
            np.testing.assert_array_equal(ours, theirs, strict=True)
