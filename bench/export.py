"""Exports a model to ONNX and stores its inputs and reference outputs. Each file appears whole or not at all."""

import functools
import subprocess
import sys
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
    # Its fused int8 kernels saturate on some processors.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    load = functools.cache(lambda path: onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"]))
    for case in cases:
        if not case.model_path.exists():
            _quantise(case, threads)
        if not case.reference_path.exists():
            _store_data(case, load(case.model_path))
    yield


def _quantise(case: Case, threads: int) -> None:
    with tempfile.TemporaryDirectory(dir=case.export.folder) as scratch:
        sample, model = Path(scratch, "sample"), Path(scratch, case.model_path.name)
        sample.mkdir()
        for name, array in make_inputs(case.export.name, batch=4, tokens=128, seed=1).items():
            np.save(sample / name, array)
        command = [sys.executable, "-m", "glowplug", "calibrate", str(case.export.path), f"--data={scratch}"]
        flags = [f"--table={scratch}/table.txt", f"--qdq={model}", "--device=cpu", f"--option=threads={threads}"]
        subprocess.run([*command, *flags], check=True)
        model.rename(case.model_path)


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
    if error < 2 * TOLERANCES["fp16"]:
        raise RuntimeError(f"these weights hide {bug}")
