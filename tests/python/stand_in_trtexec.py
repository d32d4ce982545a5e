"""Takes trtexec's flags and writes its files, in the formats of TensorRT's sampleReporting.cpp. It computes a - b."""

import argparse
import json
import re
import sys
from pathlib import Path

import numpy as np

if "--help" in sys.argv:
    print("&&&& RUNNING TensorRT.trtexec [TensorRT v101300] [b35] # trtexec --help")
    sys.exit()
parser = argparse.ArgumentParser(allow_abbrev=False)
for flag in ("onnx", "saveEngine", "loadEngine", "shapes", "loadInputs", "exportOutput", "exportTimes"):
    parser.add_argument(f"--{flag}")
for flag in ("device", "warmUp", "duration", "iterations"):
    parser.add_argument(f"--{flag}", type=int)
for flag in ("noTF32", "fp16", "useCudaGraph"):
    parser.add_argument(f"--{flag}", action="store_true")
flags, unknown = parser.parse_known_args()
if unknown:
    sys.exit(f"[01/02/2026-03:04:05] [E] Unknown option: {unknown[0]}")

if flags.saveEngine:
    Path(flags.saveEngine).write_bytes(Path(flags.onnx).read_bytes())
else:
    Path(flags.loadEngine).read_bytes()
shapes, files = (dict(re.findall(r"'(.*?)':([^,]+)", entries)) for entries in (flags.shapes, flags.loadInputs))
difference = np.fromfile(files["a"], np.float32) - np.fromfile(files["b"], np.float32)
if flags.exportOutput:
    values = ", ".join(f"{value:g}" for value in difference)
    output = f'{{ "name" : "difference"\n, "dimensions" : "{shapes["a"]}"\n, "values" : [ {values} ]\n  }}'
    Path(flags.exportOutput).write_text(f"[\n  {output}\n]\n")
if flags.exportTimes:
    Path(flags.exportTimes).write_text(json.dumps([{"computeMs": ms, "latencyMs": ms + 1} for ms in (1, 2, 9)]))
