"""The CPU provider beside ONNX Runtime, OpenVINO and the machine's peaks."""
