"""Turn a user's ONNX classifier into a model."""
