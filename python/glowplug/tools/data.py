"""Inputs and expected outputs: read from a folder, or generated."""

import itertools
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from glowplug import _core
from glowplug.errors import InvalidArgument
from glowplug.session import NodeArg
from glowplug.tools.validation import Values


@dataclass(frozen=True)
class DataSet:
    inputs: Values
    expected: Values
    label: str = ""


def read_data_set(folder: Path, inputs: list[NodeArg], outputs: list[NodeArg]) -> DataSet:
    """ONNX's input_N.pb and output_N.pb, or NumPy's files. The outputs may be missing."""
    data = DataSet(_read_protos(folder, "input", inputs), _read_protos(folder, "output", outputs), folder.name)
    if not data.inputs and not data.expected:
        data = read_numpy_set(folder / "reference.npz", [port.name for port in outputs])
    if inputs and not data.inputs:
        raise InvalidArgument(f"{folder} holds no input_0.pb, no .npy file and no test_data_set_0")
    return data


def read_numpy_set(reference: Path, output_names: Collection[str]) -> DataSet:
    """An .npz file with the outputs in order, if there is one, and beside it NAME.npy for each input."""
    folder, expected = reference.parent, {}
    if reference.exists():
        with np.load(reference) as arrays:
            if len(arrays) != len(output_names):
                raise InvalidArgument(f"{reference} holds {len(arrays)} arrays, for {len(output_names)} outputs")
            expected = dict(zip(output_names, arrays.values(), strict=True))
    return DataSet({path.stem: np.load(path) for path in sorted(folder.glob("*.npy"))}, expected, folder.name)


def _read_protos(folder: Path, role: str, ports: list[NodeArg]) -> Values:
    values = {}
    for index, path in enumerate(
        itertools.takewhile(Path.exists, (folder / f"{role}_{n}.pb" for n in itertools.count()))
    ):
        name, value = _core.read_proto(path, ports[index].type if index < len(ports) else "tensor()")
        if not name and index >= len(ports):
            raise InvalidArgument(f"{path}: the model has no {role} {index}")
        values[name or ports[index].name] = value
    return values


def free_axes(port: NodeArg) -> dict[int, str]:
    """By position. An axis with no name is called INPUT[POSITION]."""
    axes = enumerate(port.shape)
    return {position: axis or f"{port.name}[{position}]" for position, axis in axes if not isinstance(axis, int)}


def axis_names(inputs: list[NodeArg], asked_for: Collection[str]) -> list[str]:
    """Of all free axes, which those that were asked for must be among."""
    names = list(dict.fromkeys(name for port in inputs for name in free_axes(port).values()))
    for name in asked_for:
        if name not in names:
            raise InvalidArgument(f"no input has a free axis '{name}'; the free axes are: {', '.join(names) or 'none'}")
    return names


def generate_inputs(inputs: list[NodeArg], sizes: Mapping[str, int], seed: int = 0) -> Values:
    """The values that `glowplug bench` would take. A free axis that is given no size is 1."""
    axis_names(inputs, sizes)
    values = {}
    for index, port in enumerate(inputs):
        free = free_axes(port)
        shape = [axis if isinstance(axis, int) else sizes.get(free[at], 1) for at, axis in enumerate(port.shape)]
        if not port.type.startswith("optional("):
            values[port.name] = _core.sample_input(port.name, port.type, shape, seed * len(inputs) + index)
    return values
