"""The output and the loss of both classifiers."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import PreTrainedConfig
from transformers.modeling_outputs import SequenceClassifierOutput
from transformers.utils import ModelOutput

from ..configuration.errors import GraphpoolError


@dataclass
class GraphClassifierOutput(SequenceClassifierOutput):
    """Holds `loss` and `logits` [batch, labels], and on request `hidden_states`, `attentions` and `graphs`."""

    graphs: tuple[Tensor, ...] | None = None


def classifier_output(
    logits: Tensor, labels: Tensor | None, base: ModelOutput, config: PreTrainedConfig
) -> GraphClassifierOutput:
    """Joins logits [batch, labels], their loss, and what was requested of the base model."""
    loss = None if labels is None else _loss(logits, labels.to(logits.device), config)
    return GraphClassifierOutput(
        loss=loss, logits=logits, hidden_states=base.hidden_states, attentions=base.attentions, graphs=base.graphs
    )


def forget_labels(config: PreTrainedConfig) -> None:
    """Removes from a config what was fitted for the labels of an earlier classifier."""
    for name in ("label_thresholds", "fast_path"):
        vars(config).pop(name, None)
    columns = getattr(config, "data_columns", None)
    if columns:
        config.data_columns = columns | {"labels": []}


def _loss(logits: Tensor, labels: Tensor, config: PreTrainedConfig) -> Tensor:
    """Returns the mean loss. labels are [batch] class numbers or targets, or [batch, labels] marks or targets."""
    if config.problem_type is None:
        # Stored as transformers does, because pipelines choose softmax or sigmoid by it.
        if logits.shape[1] == 1:
            config.problem_type = "regression"
        elif labels.shape == logits.shape:
            config.problem_type = "multi_label_classification"
        elif not labels.is_floating_point():
            config.problem_type = "single_label_classification"

    single_label = config.problem_type == "single_label_classification"
    expected = len(logits) if single_label else logits.numel()
    if config.problem_type is None or labels.numel() != expected or (single_label and labels.is_floating_point()):
        raise GraphpoolError(
            f"Labels of shape {list(labels.shape)} and type {labels.dtype} do not fit logits of shape "
            f"{list(logits.shape)} with problem_type={config.problem_type!r}. Give one integer a text for "
            "single-label, a 0/1 row of num_labels for multi-label, or set num_labels=1 for regression."
        )
    logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
    if single_label:
        return F.cross_entropy(logits, labels.flatten().long())
    targets = labels.reshape(logits.shape).to(logits.dtype)
    if config.problem_type == "regression":
        return F.mse_loss(logits, targets)
    return F.binary_cross_entropy_with_logits(logits, targets)
