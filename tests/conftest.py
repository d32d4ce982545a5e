import os

# ONNX Runtime would otherwise report to its makers. The tests' subprocesses inherit this.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
