"""Turning models into ONNX graphs: tracing, quantising, and joining the traced parts."""
