"""A whole model as one ONNX graph, with the tokenizer and the labels that it needs."""

import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper
from tokenizers import Tokenizer
from transformers import PreTrainedModel, PreTrainedTokenizerBase
from transformers.tokenization_utils_base import LARGE_INTEGER

from ..configuration.errors import GraphpoolError
from ..families import reads_layers
from ..modeling.encoders import takes_token_types
from ..onnx.graphs import eager_attention, open_session, quantize, trace
from ..onnx.traced_parts import ChunkReader, Head, PlainReader, TokenReader
from ..runtime.messages import first_line, option
from ..runtime.storage import write_record
from ..task import MULTI_LABEL, Task
from ..task.multi_label import label_thresholds

logger = logging.getLogger(__name__)

EXPORT_FILES = ("model.onnx", "tokenizer.json", "labels.json")
_MOST_BYTES = 2**31 - 2**24
# As shares of the largest logit, or of 1 if that is more.
_TOLERANCE = {"torch": 1e-3, "int8": 0.25}
_SAMPLE = "The river rose in March, and nobody in the valley was ready for it. Would you have stayed?"


def build_export(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, backend: str, pairs: bool
) -> Callable[[Path], None]:
    """Convert and check the model. Returns what writes the files into a folder."""
    if backend not in _TOLERANCE:
        raise GraphpoolError(f"An export matches the back end torch or int8, not {backend!r}.")
    if not tokenizer.is_fast:
        raise GraphpoolError("An export needs the encoder's fast tokenizer, as only that has a tokenizer.json.")
    if (model.device.type, model.dtype) != ("cpu", torch.float32):
        raise GraphpoolError(f"An export starts from float32 on a CPU. Load the model with {option('device', 'cpu')}.")
    if sum(tensor.nbytes for tensor in model.state_dict().values()) > _MOST_BYTES:
        raise GraphpoolError("One ONNX file holds at most 2 GB, and this model has more. Use a smaller encoder.")
    cutting = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    cutting.no_padding()
    cutting.no_truncation()
    if model.config.model_type != "hipool" and tokenizer.model_max_length < LARGE_INTEGER:
        cutting.enable_truncation(tokenizer.model_max_length, direction=tokenizer.truncation_side)

    samples = list(_samples(model, cutting, pairs))
    try:
        with eager_attention(model.config.get_text_config()):
            reader, head = _trace_parts(model, samples[-1])
        # The float32 graph is checked in any case, as only it shows a small fault.
        for name in dict.fromkeys(["torch", backend if reads_layers(model) else "torch"]):
            graph = _join(quantize(reader) if name == "int8" else reader, head, model, pairs)
            difference = _difference(graph, model, samples, pairs)
            if not difference <= _TOLERANCE[name]:
                raise ValueError(f"its logits differ from the model's by {difference:.2g} in {name}")
    except Exception as error:  # Tracing and ONNX Runtime raise many unrelated types.
        fix = f"Leave {option('backend')} out" if backend == "int8" else "Use an encoder such as BERT or RoBERTa"
        raise GraphpoolError(f"This model does not export to ONNX ({first_line(error)}). {fix}.") from error
    logger.info(f"Checked the graph on {len(samples)} texts. Its logits are within {difference:.1g} of the model's.")

    def write(folder: Path) -> None:
        task = Task.of(model.config)
        thresholds = label_thresholds(model.config)
        labels = {"problem_type": task.problem_type.value, "labels": task.labels}
        write_record(
            folder / "labels.json", labels | {"thresholds": thresholds if task.problem_type is MULTI_LABEL else None}
        )
        (folder / "model.onnx").write_bytes(graph)
        cutting.save(str(folder / "tokenizer.json"))

    return write


def _samples(model: PreTrainedModel, tokenizer: Tokenizer, pairs: bool) -> Iterator[dict[str, torch.Tensor]]:
    """Inputs [1, length] from one word to several chunks. The last is traced, and the others have other lengths."""
    random, chunk = np.random.default_rng(0), getattr(model.config, "chunk_length", 20)
    for words in (1, 2, 5, chunk, 2 * chunk + 1, 7 * chunk, 4 * chunk + 3):
        texts: Any = [
            " ".join(random.choice(_SAMPLE.split(), count)) for count in ([words, 1 + words // 4] if pairs else [words])
        ]
        encoding = tokenizer.encode(*texts)
        yield {"input_ids": torch.tensor([encoding.ids]), "token_type_ids": torch.tensor([encoding.type_ids])}


@torch.no_grad()
def _trace_parts(model: PreTrainedModel, inputs: dict[str, torch.Tensor]) -> tuple[bytes, bytes | None]:
    """The graph that holds the encoder, and the one that turns its nodes into logits."""
    if model.config.model_type == "hipool":
        reader: Any = ChunkReader(model)
        reading = trace(reader, {"number": torch.tensor(0), **inputs}, ["more", "node"])
        nodes = reader(torch.tensor(0), **inputs)[1].repeat(1, 11, 1)
    elif model.config.model_type == "vispool":
        reader = TokenReader(model)
        reading, nodes = trace(reader, inputs, ["nodes"]), reader(**inputs)
    else:
        return trace(PlainReader(model), inputs, ["logits"]), None
    return reading, trace(Head(model), {"nodes": nodes, "input_ids": inputs["input_ids"]}, ["logits"])


def _join(reader: bytes, head: bytes | None, model: PreTrainedModel, pairs: bool) -> bytes:
    """HiPool's reader becomes the body of a loop, so that memory is that of one chunk and each has its own scale."""
    parts = [onnx.load_from_string(part) for part in (reader, head) if part]
    graphs = [_with_own_names(part.graph, f"part{index}/") for index, part in enumerate(parts)]
    names = ["input_ids", "token_type_ids"][: 1 + pairs]
    nodes = []
    if not pairs:
        nodes.append(helper.make_node("Sub", ["input_ids", "input_ids"], ["token_type_ids"]))
    if model.config.model_type == "hipool":
        body = graphs.pop(0)
        del body.input[:]
        body.input.append(helper.make_tensor_value_info("number", TensorProto.INT64, []))
        body.input.append(helper.make_tensor_value_info("asked", TensorProto.BOOL, []))
        nodes += [
            helper.make_node("Constant", [], ["begin"], value=helper.make_tensor("", TensorProto.BOOL, [], [True])),
            helper.make_node("Constant", [], ["batch_axis"], value_ints=[0]),
            helper.make_node("Loop", ["", "begin"], ["chunks"], body=body),
            helper.make_node("Unsqueeze", ["chunks", "batch_axis"], ["nodes"]),
        ]
    whole = helper.make_graph(
        [*nodes, *(node for graph in graphs for node in graph.node)],
        "graphpool",
        [helper.make_tensor_value_info(name, TensorProto.INT64, [1, "length"]) for name in names],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, [1, model.config.num_labels])],
        [tensor for graph in graphs for tensor in graph.initializer],
    )
    joined = helper.make_model(whole, opset_imports=parts[0].opset_import, ir_version=parts[0].ir_version)
    return joined.SerializeToString()


def _with_own_names(graph: onnx.GraphProto, prefix: str) -> onnx.GraphProto:
    """Only the inputs and outputs keep their names, by which the parts meet."""
    shared = {prefix + value.name: value.name for value in (*graph.input, *graph.output)}
    graph = onnx.compose.add_prefix_graph(graph, prefix, inplace=True)

    def restore(graph: onnx.GraphProto) -> None:
        for value in graph.output:
            value.name = shared.get(value.name, value.name)
        for node in graph.node:
            node.input[:], node.output[:] = (
                [shared.get(name, name) for name in names] for names in (node.input, node.output)
            )
            for attribute in node.attribute:
                if attribute.HasField("g"):
                    restore(attribute.g)

    restore(graph)
    del graph.value_info[:]
    return graph


@torch.no_grad()
def _difference(graph: bytes, model: PreTrainedModel, samples: list[dict[str, torch.Tensor]], pairs: bool) -> float:
    """The largest between the two models' logits."""
    session, differences = open_session(graph, torch.get_num_threads()), []
    takes_types = pairs and ("graph_hidden_size" in vars(model.config) or takes_token_types(model))
    for sample in samples:
        (found,) = session.run(None, {one.name: sample[one.name].numpy() for one in session.get_inputs()})
        expected = model(
            **sample if takes_types else {"input_ids": sample["input_ids"]}, return_dict=True
        ).logits.numpy()
        differences.append(np.abs(found - expected).max() / max(np.abs(expected).max(), 1))
    # A near-tie can flip an edge of a visibility graph, so one text may differ.
    has_ties = model.config.model_type == "vispool" or getattr(model.config, "adjacency", None) == "visibility"
    return float(np.sort(differences)[-1 - has_ties])
