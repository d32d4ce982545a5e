"""Checks `glowplug suite --baseline` on this machine: unchanged runs must pass, and planted faults must fail."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

_WIDTH = 256
_LAYERS = 50


def save_model(folder: Path, layers: int, scale: float = 1) -> None:
    """Each layer reverses the columns, so any even number of them gives the same answer."""
    steps = " ".join(f"x{index + 1} = MatMul(x{index}, w) " for index in range(layers))
    graph = f"g (float[16,{_WIDTH}] x0) => (float[16,{_WIDTH}] x{layers}) {{{steps}}}"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> {graph}')
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(_WIDTH, dtype=np.float32)[::-1] * scale, "w"))
    onnx.save(model, folder / "model.onnx")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.planted", description=__doc__)
    parser.add_argument("--unchanged", type=int, default=10, metavar="RUNS", help="default: 10")
    arguments, suite_flags = parser.parse_known_args()
    trials = [("unchanged", _LAYERS, 1.0, 0)] * arguments.unchanged
    trials += [("20% more layers", _LAYERS * 6 // 5, 1.0, 1), ("weights off by 0.1%", _LAYERS, 1.001, 1)]
    surprises = 0
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (data := folder / "test_data_set_0").mkdir()
        values = np.random.default_rng(0).standard_normal((16, _WIDTH), np.float32)
        np.save(data / "x0", values)
        np.savez(data / "reference", values)
        command = [sys.executable, "-m", "glowplug", "suite", ".", "-e", "cpu", *suite_flags]
        save_model(folder, _LAYERS)
        subprocess.run([*command, "--branch=base"], cwd=folder, check=True)
        for name, layers, scale, expected in trials:
            save_model(folder, layers, scale)
            ended = subprocess.run([*command, "--baseline=base"], cwd=folder, capture_output=True, text=True)
            causes = [line for line in ended.stdout.splitlines() if line.startswith(("FAILED", "SLOWER"))]
            surprises += (ended.returncode, bool(causes)) != (expected, bool(expected))
            print(f"{name}: status {ended.returncode}, {ended.stderr.count(' again: ')} retries", *causes, flush=True)
    print(f"{surprises} of {len(trials)} verdicts were wrong")
    return 1 if surprises else 0


if __name__ == "__main__":
    sys.exit(main())
