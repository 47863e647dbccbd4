"""The model that leaves a training: the classifier, model.pt, ONNX and its latency."""
