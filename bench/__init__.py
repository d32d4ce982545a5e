"""Times Glowplug beside its peers. docs/benchmarks.md gives the method."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime would otherwise report to its makers
