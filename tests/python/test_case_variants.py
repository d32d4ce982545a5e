"""ONNX's node cases again, in forms that its own files never take: open sizes, stored inputs and other types."""

import re

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import glowplug
from support import CPU, ONNX_CASES, ONNX_KNOWN_FAILURES, needs_onnx_cases

pytestmark = needs_onnx_cases


def tensor_cases():
    """The name, model, feeds and outputs of each case that passes and has only tensors for ports."""
    known = ONNX_KNOWN_FAILURES.read_text().splitlines()
    for folder in sorted((ONNX_CASES / "node").iterdir()):
        model = onnx.load(folder / "model.onnx")
        ports = [*model.graph.input, *model.graph.output]
        if folder.name.removeprefix("test_") not in known and all(port.type.HasField("tensor_type") for port in ports):
            inputs = read_tensors(folder, "input", len(model.graph.input))
            feeds = {port.name: array for port, array in zip(model.graph.input, inputs, strict=True)}
            yield folder.name, model, feeds, read_tensors(folder, "output", len(model.graph.output))


def read_tensors(folder, role, count):
    return [numpy_helper.to_array(onnx.load_tensor(folder / f"test_data_set_0/{role}_{i}.pb")) for i in range(count)]


def run(model, feeds):
    return glowplug.InferenceSession(model.SerializeToString(), providers=[CPU]).run(None, feeds)


def assert_close(results, expected, rtol=1e-3, atol=1e-7):
    for got, want in zip(results, expected, strict=True):
        if want.dtype.kind in "Oiub":
            np.testing.assert_array_equal(got, want, strict=True)
        else:
            np.testing.assert_allclose(got.astype(float), want.astype(float), rtol, atol, strict=True)


def open_the_sizes(model, feeds):
    for port in model.graph.input:
        port.type.tensor_type.ClearField("shape")


def store_inputs(first):
    def change(model, feeds):
        for port in list(model.graph.input)[first:]:
            model.graph.initializer.append(numpy_helper.from_array(feeds.pop(port.name), port.name))
            model.graph.input.remove(port)

    return change


@pytest.mark.parametrize("change", [open_the_sizes, store_inputs(0), store_inputs(1)], ids=["open", "all", "weights"])
def test_the_form_of_the_inputs_changes_no_result(change):
    failures = {}
    for name, model, feeds, expected in tensor_cases():
        change(model, feeds)
        try:
            assert_close(run(model, feeds), expected)
        except (AssertionError, glowplug.Error) as error:
            failures[name] = str(error)
    assert failures == {}


def retyped(model, feeds):
    """A case of one node, in each type that the schema allows for its first input in place of float."""
    [node, *others] = model.graph.node
    if others or node.domain or not node.input or any(each.HasField("g") for each in node.attribute):
        return
    schema = onnx.defs.get_schema(node.op_type, model.opset_import[0].version)
    variable = schema.inputs[0].type_str
    formals = [*schema.inputs, *[schema.inputs[-1]] * len(node.input)]
    names = [name for name, formal in zip(node.input, formals, strict=False) if name and formal.type_str == variable]
    if not names or feeds[names[0]].dtype != np.float32:
        return
    for output in model.graph.output:
        output.ClearField("type")
    for text in schema.inputs[0].types:
        if text.startswith("tensor(") and "complex" not in text:
            number = onnx.TensorProto.DataType.Value(text[7:-1].upper())
            dtype = helper.tensor_dtype_to_np_dtype(number)
            for port in model.graph.input:
                if port.name in names:
                    port.type.tensor_type.elem_type = number
            yield dtype, feeds | {name: feeds[name].astype(str if dtype.kind == "O" else dtype) for name in names}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_every_type_that_a_schema_allows_runs_and_double_agrees_with_float():
    failures, runs = {}, 0
    for name, model, feeds, expected in tensor_cases():
        for dtype, changed in retyped(model, feeds) if not name.startswith("test_bitcast") else ():
            runs += 1
            try:
                results = run(model, changed)
                if dtype == np.float64:
                    assert_close(results, expected, atol=1e-5)
            except (AssertionError, glowplug.Error) as error:
                failures[f"{name} as {dtype}"] = str(error)
    sums_of_strings = re.compile(r"test_(col2im|scatter_elements_with_(duplicate|reduction)|scatternd_).* as object")
    assert {name: error for name, error in failures.items() if not sums_of_strings.match(name)} == {}
    assert runs > 8000
