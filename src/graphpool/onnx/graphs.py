"""Modules as ONNX graphs, in float32 or int8."""

import inspect
import io
import logging
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedConfig


def trace(module: nn.Module, inputs: dict[str, Tensor], outputs: list[str] | None = None) -> bytes:
    """Returns a module's ONNX graph, in which the second axis of each input [1, length, ...] may have any length.

    Tracing takes seconds, but can mistake a length for a constant. So callers check the graph on other lengths.
    """
    export = _with_torchscript if has_torchscript_exporter() else _with_torch_export
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        return export(module.eval(), inputs, outputs)


def has_torchscript_exporter() -> bool:
    """Says whether torch still has its deprecated exporter, which is several times as quick as its successor."""
    if "dynamo" not in inspect.signature(torch.onnx.export).parameters:
        return False
    return find_spec("torch.onnx._internal.torchscript_exporter") is not None


def _with_torchscript(module: nn.Module, inputs: dict[str, Tensor], outputs: list[str] | None) -> bytes:
    graph = io.BytesIO()
    torch.onnx.export(
        module,
        tuple(inputs.values()),
        graph,  # type: ignore[arg-type]
        dynamo=False,
        opset_version=17,
        input_names=list(inputs),
        output_names=outputs,
        dynamic_axes={name: {1: "nodes" if name == "nodes" else "length"} for name, x in inputs.items() if x.ndim},
    )
    return graph.getvalue()


def _with_torch_export(module: nn.Module, inputs: dict[str, Tensor], outputs: list[str] | None) -> bytes:
    program = torch.onnx.export(
        module,
        tuple(inputs.values()),
        opset_version=18,
        input_names=list(inputs),
        output_names=outputs,
        dynamic_shapes=tuple({1: torch.export.Dim.DYNAMIC} if x.ndim else None for x in inputs.values()),
        verbose=False,
    )
    assert program is not None
    graph = program.model_proto
    # Each operator's notes hold its stack trace, and so local paths.
    _remove_notes(graph.graph)
    return graph.SerializeToString()


def _remove_notes(graph: Any) -> None:
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer, *graph.value_info):
        del part.metadata_props[:]
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _remove_notes(attribute.g)


@contextmanager
def eager_attention(config: PreTrainedConfig) -> Iterator[None]:
    """Makes an encoder use plain operations for its attention during a block, as only those trace for any length."""
    before, config._attn_implementation = config._attn_implementation, "eager"
    try:
        yield
    finally:
        config._attn_implementation = before


def quantize(graph: bytes) -> bytes:
    """Returns a graph whose matrix products with weights run in 8-bit integers."""
    from onnxruntime.quantization import QuantType, quantize_dynamic

    # The quantiser logs to the root logger, which would set up logging for the whole program.
    root, silence = logging.getLogger(), logging.NullHandler()
    root.addHandler(silence)
    try:
        with tempfile.TemporaryDirectory() as folder:
            exact, rounded = Path(folder) / "float32.onnx", Path(folder) / "int8.onnx"
            exact.write_bytes(graph)
            # Weights of seven bits, as the sums of products of eight overflow on processors without VNNI.
            quantize_dynamic(
                exact, rounded, ["MatMul"], per_channel=True, reduce_range=True, weight_type=QuantType.QInt8
            )
            return rounded.read_bytes()
    finally:
        root.removeHandler(silence)


def open_session(graph: bytes, threads: int) -> Any:
    """Returns a session of ONNX Runtime that runs a graph on so many threads of the CPU."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    # That fused operator is three times as slow as its two parts.
    return onnxruntime.InferenceSession(
        graph, options, providers=["CPUExecutionProvider"], disabled_optimizers=["SkipLayerNormFusion"]
    )
