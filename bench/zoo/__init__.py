"""Published models with control flow, caches and quantised weights, checked and timed beside ONNX Runtime."""
