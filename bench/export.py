"""Exports a model to ONNX and stores its inputs and reference outputs. Each file appears whole or not at all."""

import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import onnxruntime

from bench.cases import MODELS, TOLERANCES, Case, Export, make_inputs, relative_error

if TYPE_CHECKING:
    from bench.networks import Network


def prepare(cases: list[Case], threads: int) -> Iterator[None]:
    """The cases share one export."""
    export = cases[0].export
    if not export.path.exists():
        _export(export, threads)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(export.path, options, ["CPUExecutionProvider"])
    for case in cases:
        if not case.reference_path.exists():
            _store_data(case, session)
    yield


def _store_data(case: Case, session: onnxruntime.InferenceSession) -> None:
    inputs = case.inputs()
    case.data_folder.mkdir(exist_ok=True)
    for name, array in inputs.items():
        np.save(case.data_folder / name, array)
    partial = case.data_folder / "partial.npz"
    np.savez(partial, *session.run(None, inputs))
    partial.rename(case.reference_path)


def _export(export: Export, threads: int) -> None:
    import torch

    from bench.weights import load_network

    torch.set_num_threads(threads)
    warnings.simplefilter("ignore")
    model = MODELS[export.name]
    network = load_network(export.name, export.weights)
    example = tuple(map(torch.from_numpy, make_inputs(export.name, batch=2, tokens=32).values()))
    axes = {0: "batch"} if model.picture else {0: "batch", 1: "sequence"}
    if export.exporter == "dynamo":
        settings = {"dynamo": True, "dynamic_shapes": (tuple(axes for _ in example),)}
    else:
        settings = {"dynamo": False, "dynamic_axes": dict.fromkeys(model.inputs, axes), "opset_version": 17}
    with tempfile.TemporaryDirectory(dir=export.folder.parent) as scratch:
        path = Path(scratch, "export", export.path.name)
        path.parent.mkdir()
        names = {"input_names": list(model.inputs), "output_names": list(model.outputs)}
        torch.onnx.export(network, example, str(path), verbose=False, **names, **settings)
        _check_that_a_bug_shows(export.name, network)
        path.parent.rename(export.folder)


def _check_that_a_bug_shows(name: str, network: "Network") -> None:
    """Weights under which a broken kernel passes the check are useless. This spoils the network."""
    import torch

    from bench.weights import plant_bug

    inputs = [torch.from_numpy(array) for array in make_inputs(name, batch=1, tokens=128).values()]
    right = [output.numpy() for output in network(*inputs)]
    bug = plant_bug(network)
    error = relative_error([output.numpy() for output in network(*inputs)], right)
    print(f"{name}: {bug} gives an error of {error:.1e}", flush=True)
    if error < 2 * max(TOLERANCES.values()):
        raise RuntimeError(f"these weights hide {bug}")
