"""A whole model as one checked ONNX graph, with the tokenizer and the labels that it needs."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase
from transformers.tokenization_utils_base import LARGE_INTEGER

from ..configuration.errors import GraphpoolError
from ..families import family_of, reads_layers
from ..onnx.graphs import eager_attention, open_session, quantize
from ..onnx.joining import join_parts
from ..onnx.traced_parts import TracedReader
from ..runtime.messages import first_line, is_disk_full, option
from ..runtime.storage import write_record
from ..task import Task
from ..task.multi_label import label_thresholds

logger = logging.getLogger(__name__)

EXPORT_FILES = ("model.onnx", "tokenizer.json", "labels.json")
_MOST_BYTES = 2**31 - 2**24
# How far the graph's logits may be from the model's, as a share of the largest logit, or of 1 if that is more.
_TOLERANCE = {"torch": 1e-3, "int8": 0.25}
_SAMPLE = "The river rose in March, and nobody in the valley was ready for it. Would you have stayed?"
Sample = dict[str, Tensor]


def build_export(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, backend: str, pairs: bool
) -> Callable[[Path], None]:
    """Converts and checks the model, and returns a function that writes the files into a folder."""
    _check_exportable(model, tokenizer, backend)
    exported_tokenizer = _exported_tokenizer(model, tokenizer)
    samples = _samples(model, exported_tokenizer, pairs)
    try:
        graph = _checked_graph(model, samples, backend, pairs)
    except Exception as error:  # Tracing and ONNX Runtime raise many unrelated types.
        if is_disk_full(error):
            raise
        fix = f"Leave {option('backend')} out" if backend == "int8" else "Use an encoder such as BERT or RoBERTa"
        raise GraphpoolError(f"This model does not export to ONNX ({first_line(error)}). {fix}.") from error

    def write(folder: Path) -> None:
        write_record(folder / "labels.json", _describe_labels(model))
        (folder / "model.onnx").write_bytes(graph)
        exported_tokenizer.save(str(folder / "tokenizer.json"))

    return write


def _check_exportable(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, backend: str) -> None:
    if backend not in _TOLERANCE:
        raise GraphpoolError(f"An export matches the back end torch or int8, not {backend!r}.")
    if not tokenizer.is_fast:
        raise GraphpoolError("An export needs the encoder's fast tokenizer, as only that has a tokenizer.json.")
    if model.device.type != "cpu" or model.dtype != torch.float32:
        raise GraphpoolError(f"An export starts from float32 on a CPU. Load the model with {option('device', 'cpu')}.")
    if sum(tensor.nbytes for tensor in model.state_dict().values()) > _MOST_BYTES:
        raise GraphpoolError("One ONNX file holds at most 2 GB, and this model has more. Use a smaller encoder.")


def _exported_tokenizer(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> Tokenizer:
    """Returns a tokenizer that never pads, and truncates only for a model that does not read in chunks."""
    exported = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    exported.no_padding()
    exported.no_truncation()
    if not family_of(model.config).reads_in_chunks and tokenizer.model_max_length < LARGE_INTEGER:
        exported.enable_truncation(tokenizer.model_max_length, direction=tokenizer.truncation_side)
    return exported


def _describe_labels(model: PreTrainedModel) -> dict[str, Any]:
    task = Task.of(model.config)
    thresholds = label_thresholds(model.config) if task.problem_type.has_thresholds else None
    return {"problem_type": task.problem_type.value, "labels": task.labels, "thresholds": thresholds}


def _samples(model: PreTrainedModel, tokenizer: Tokenizer, pairs: bool) -> list[Sample]:
    """Returns inputs [1, length] from one word to several chunks. The last is traced, and all are checked."""
    random = np.random.default_rng(0)
    chunk = getattr(model.config, "chunk_length", 20)

    def text(words: int) -> str:
        return " ".join(random.choice(_SAMPLE.split(), words))

    samples = []
    for words in (1, 2, 5, chunk, 2 * chunk + 1, 7 * chunk, 4 * chunk + 3):
        encoding = tokenizer.encode(text(words), text(1 + words // 4) if pairs else None)
        samples.append({"input_ids": torch.tensor([encoding.ids]), "token_type_ids": torch.tensor([encoding.type_ids])})
    return samples


@torch.no_grad()
def _checked_graph(model: PreTrainedModel, samples: list[Sample], backend: str, pairs: bool) -> bytes:
    """Returns the model's graph, or raises an error if its logits are not the model's."""
    reader = family_of(model.config).traced_reader(model)
    with eager_attention(model.config.get_text_config()):
        parts = reader.trace(samples[-1])

    # The float32 graph is checked in any case, as only it shows a small fault.
    versions = {"torch": parts}
    if backend == "int8" and reads_layers(model):
        versions["int8"] = parts._replace(reader=quantize(parts.reader))
    for name, version in versions.items():
        graph = join_parts(version, model.config.num_labels, pairs)
        difference = _largest_difference(graph, reader, samples, pairs)
        if not difference <= _TOLERANCE[name]:
            raise ValueError(f"its logits differ from the model's by {difference:.2g} in {name}")
    logger.info(f"Checked the graph on {len(samples)} texts. Its logits are within {difference:.1g} of the model's.")
    return graph


def _largest_difference(graph: bytes, reader: TracedReader, samples: list[Sample], pairs: bool) -> float:
    """Returns how far the graph's logits are from the model's, in the units of the tolerance."""
    session = open_session(graph, torch.get_num_threads())
    differences = []
    for sample in samples:
        (found,) = session.run(None, {entry.name: sample[entry.name].numpy() for entry in session.get_inputs()})
        inputs = sample if pairs and reader.takes_token_types else {"input_ids": sample["input_ids"]}
        expected = reader.model(**inputs, return_dict=True).logits.numpy()
        differences.append(np.abs(found - expected).max() / max(np.abs(expected).max(), 1))
    ordered = np.sort(differences)
    # A near-tie can flip an edge of a visibility graph, so one text may differ.
    return float(ordered[-2] if reader.has_visibility_edges else ordered[-1])
