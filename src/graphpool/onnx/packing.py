"""Rewrites an int8 graph of one sequence so that it takes many of one length, and gives each the same numbers.

ONNX Runtime rounds the input x of each product to q = round(x / scale) + zero, with one scale and one zero for the
whole call. Here each sequence has its own. The product's operator takes only one zero, so (q - zero) W becomes
q W - zero * (the sums of W's columns), which is exact in integers.
"""

from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper

_LARGEST_BYTE = 255


def with_scale_for_each_sequence(graph: bytes) -> bytes:
    """Returns the graph for inputs [sequences, length, ...], given what `quantize` made of one for [1, length, ...].

    This assumes that the graph keeps the sequences on its first axis, so callers check what it computes.
    """
    model = onnx.load_from_string(graph)
    rewriter = _Rewriter(model.graph)
    for node in model.graph.node:
        rewriter.add(node)
    del model.graph.node[:]
    model.graph.node.extend(rewriter.nodes)
    # These are the shapes for one sequence.
    del model.graph.value_info[:]
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "sequences"
    return model.SerializeToString()


class _Rewriter:
    """Collects the nodes of the new graph."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self.nodes: list[NodeProto] = []
        self._weights = {tensor.name: tensor for tensor in graph.initializer}

    def add(self, node: NodeProto) -> None:
        """Adds a node of the old graph, or those that take its place."""
        if node.op_type == "DynamicQuantizeLinear":
            self._quantize(node.input[0], *node.output)
        elif node.op_type == "MatMulInteger":
            # The weights are rounded symmetrically, so their own zero is 0.
            rounded, weight, zero, _ = node.input
            self._multiply(rounded, weight, zero, node.output[0])
        else:
            self.nodes.append(node)

    def _quantize(self, x: str, rounded: str, scale: str, zero: str) -> None:
        """Rounds each sequence of x [sequences, length, dim]. Its scale and its zero are [sequences, 1, 1]."""
        nought = self._constant(np.float32(0))
        least = self._node("Min", self._node("ReduceMin", x, axes=[1, 2]), nought)
        most = self._node("Max", self._node("ReduceMax", x, axes=[1, 2]), nought)
        step = self._node("Div", self._node("Sub", most, least), self._constant(np.float32(_LARGEST_BYTE)))
        is_all_zeros = self._node("Equal", most, least)
        self._node("Where", is_all_zeros, self._constant(np.float32(1)), step, output=scale)
        exact_zero = self._node("Div", self._node("Neg", least), scale)
        self._node("Cast", self._node("Round", exact_zero), to=TensorProto.UINT8, output=zero)

        flat = self._constant(np.array([-1], np.int64))
        scales = self._node("Reshape", scale, flat)
        zeros = self._node("Reshape", zero, flat)
        self._node("QuantizeLinear", x, scales, zeros, axis=0, output=rounded)

    def _multiply(self, rounded: str, weight: str, zero: str, product: str) -> None:
        """Computes (rounded - zero) weight, for rounded [sequences, length, dim] and weight [dim, outputs]."""
        column_sums = numpy_helper.to_array(self._weights[weight]).sum(axis=0, dtype=np.int32)
        excess = self._node("Mul", self._node("Cast", zero, to=TensorProto.INT32), self._constant(column_sums))
        self._node("Sub", self._node("MatMulInteger", rounded, weight), excess, output=product)

    def _constant(self, value: Any) -> str:
        return self._node("Constant", value=numpy_helper.from_array(np.asarray(value)))

    def _node(self, operator: str, *inputs: str, output: str | None = None, **attributes: Any) -> str:
        """Adds a node, and returns the name of its output."""
        output = output or f"packed_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output
