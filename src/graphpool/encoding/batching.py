"""Running a model over texts in batches of similar length, with the results in input order."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import torch
from torch import Tensor
from transformers import PreTrainedModel

from ..configuration.errors import GraphpoolError
from ..data.texts import Example, windows
from ..modeling.length_groups import group_by_length, ungroup
from ..runtime.processes import shared_out
from ..runtime.progress import progress_bar
from .features import Features, Featurizer, length_of, pad_batch

# Positions in a batch. HiPool cuts a batch into encoder calls itself, and packs them better from a large one.
_CPU_BUDGET, _LARGE_BUDGET = 2048, 32768


def padding_id(model: PreTrainedModel) -> int:
    return getattr(model.config.get_text_config(), "pad_token_id", None) or 0


def length_batches(
    model: PreTrainedModel, features: Sequence[Features]
) -> Iterator[tuple[list[int], dict[str, Tensor]]]:
    """Indices into `features`, and their padded inputs on the model's device."""
    device = model.device
    budget = _CPU_BUDGET if device.type == "cpu" and model.config.model_type != "hipool" else _LARGE_BUDGET
    for rows in group_by_length([length_of(one) for one in features], budget):
        inputs = pad_batch([features[row] for row in rows], padding_id(model))
        yield rows, {name: tensor.to(device) for name, tensor in inputs.items() if name != "labels"}


@torch.no_grad()
def compute_logits(model: PreTrainedModel, features: Sequence[Features]) -> Tensor:
    """Float32 logits [texts, labels] on the CPU."""
    model.eval()
    groups, logits = [], [torch.empty(0, model.config.num_labels)]
    for rows, inputs in length_batches(model, features):
        groups.append(rows)
        logits.append(model(**inputs, return_dict=True).logits.float().cpu())
    result = ungroup(torch.cat(logits), groups) if groups else logits[0]
    if not result.isfinite().all():
        raise GraphpoolError("The model's output is not finite, so its weights are damaged. Train it again.")
    return result


def stream_rows(
    compute: Callable[[list[Features]], Tensor], featurizer: Featurizer, examples: Iterable[Example], description: str
) -> Iterator[tuple[list[Example], Tensor]]:
    """Window after window of examples, with what `compute` gives [texts, width]. Several processes share each one."""
    with progress_bar(description, None, "texts") as bar:
        for window in windows(examples):
            rows = shared_out(compute, featurizer(window))
            bar.update(len(window))
            yield window, rows
    featurizer.report_truncation()
