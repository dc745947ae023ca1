"""Joining a model's traced parts into one ONNX graph, from token ids to logits."""

import onnx
from onnx import TensorProto, helper

from .traced_parts import TracedParts


def join_parts(parts: TracedParts, labels: int, pairs: bool) -> bytes:
    """Returns the whole model. It takes token_type_ids only if its texts come in pairs."""
    reader = onnx.load_from_string(parts.reader)
    reader_graph = _with_own_names(reader.graph, "part0/")
    inputs = ["input_ids"]
    nodes = []
    if pairs:
        inputs.append("token_type_ids")
    else:
        # These are zeros in the shape of the ids.
        nodes.append(helper.make_node("Sub", ["input_ids", "input_ids"], ["token_type_ids"]))

    graphs = []
    if parts.reads_one_chunk:
        nodes += _loop_over_chunks(reader_graph)
    else:
        graphs.append(reader_graph)
    if parts.head is not None:
        graphs.append(_with_own_names(onnx.load_from_string(parts.head).graph, "part1/"))

    whole = helper.make_graph(
        nodes=[*nodes, *(node for graph in graphs for node in graph.node)],
        name="graphpool",
        inputs=[helper.make_tensor_value_info(name, TensorProto.INT64, [1, "length"]) for name in inputs],
        outputs=[helper.make_tensor_value_info("logits", TensorProto.FLOAT, [1, labels])],
        initializer=[tensor for graph in graphs for tensor in graph.initializer],
    )
    model = helper.make_model(whole, opset_imports=reader.opset_import, ir_version=reader.ir_version)
    return model.SerializeToString()


def _loop_over_chunks(body: onnx.GraphProto) -> list[onnx.NodeProto]:
    """Returns the operators that run a reader on each chunk, and give "nodes" [1, chunks, width].

    In a loop, memory is that of one chunk, and in int8 each chunk has its own scale.
    """
    # A loop passes its body the step's number and a condition. The ids are seen from the outer graph.
    del body.input[:]
    body.input.append(helper.make_tensor_value_info("number", TensorProto.INT64, []))
    body.input.append(helper.make_tensor_value_info("asked", TensorProto.BOOL, []))
    return [
        helper.make_node("Constant", [], ["begin"], value=helper.make_tensor("", TensorProto.BOOL, [], [True])),
        helper.make_node("Constant", [], ["batch_axis"], value_ints=[0]),
        helper.make_node("Loop", ["", "begin"], ["chunks"], body=body),
        helper.make_node("Unsqueeze", ["chunks", "batch_axis"], ["nodes"]),
    ]


def _with_own_names(graph: onnx.GraphProto, prefix: str) -> onnx.GraphProto:
    """Prefixes a graph's names, apart from those of its inputs and outputs, by which the parts meet."""
    original_names = {prefix + value.name: value.name for value in (*graph.input, *graph.output)}
    graph = onnx.compose.add_prefix_graph(graph, prefix, inplace=True)
    _rename(graph, original_names)
    del graph.value_info[:]
    return graph


def _rename(graph: onnx.GraphProto, names: dict[str, str]) -> None:
    """Renames some values in a graph, and in the graphs inside its operators."""
    for value in graph.output:
        value.name = names.get(value.name, value.name)
    for node in graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _rename(attribute.g, names)
