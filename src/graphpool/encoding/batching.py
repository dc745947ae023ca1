"""Running a model over texts in batches of similar length, with the results in input order."""

import copy
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import PreTrainedModel

from ..configuration.configuration_hipool import HiPoolConfig
from ..configuration.errors import GraphpoolError
from ..families import family_of
from ..modeling.modeling_hipool import HiPoolForSequenceClassification
from ..modeling.term_module import Tokens
from ..runtime.threads import map_on_cores, read_ahead
from .backends import backend_of
from .backends.backend import with_child
from .features import Features, length_of, pad_batch
from .stored_tokens import in_slices

logger = logging.getLogger(__name__)

# Positions in a batch. HiPool cuts a batch into encoder calls itself, and packs them better from a large one.
_LEAST_BUDGET, _CPU_BUDGET, _LARGE_BUDGET, _MOST_BUDGET = 256, 2048, 32768, 131072
# Texts are sorted by length within random pools of this many batches.
_BATCHES_PER_POOL = 50
Batch = tuple[list[int], dict[str, Tensor]]
Result = TypeVar("Result")


def padding_id(model: PreTrainedModel) -> int:
    return getattr(model.config.get_text_config(), "pad_token_id", None) or 0


def batch_budget(model: PreTrainedModel) -> int:
    """The positions in a batch."""
    if model.device.type == "cuda":
        config = model.config.get_text_config()
        # Every layer's output in float32, and about sixteen times one of them for the layer at work.
        position_bytes = 4 * config.hidden_size * (getattr(config, "num_hidden_layers", 24) + 16)
        return min(max(torch.cuda.mem_get_info(model.device)[0] // (2 * position_bytes), _LEAST_BUDGET), _MOST_BUDGET)
    is_small = model.device.type == "cpu" and (
        not family_of(model.config).reads_in_chunks or backend_of(model).runs_one_batch_per_core
    )
    return _CPU_BUDGET if is_small else _LARGE_BUDGET


def _groups(model: PreTrainedModel, features: Sequence[Features], budget: int) -> list[list[int]]:
    lengths = [length_of(one) for one in features]
    return backend_of(model).group(lengths, budget)


def with_token_budget(model: PreTrainedModel, positions: int) -> PreTrainedModel:
    if not isinstance(model, HiPoolForSequenceClassification):
        return model
    base = copy.copy(model.model)
    base.config = copy.copy(base.config)
    base.config.token_budget = positions
    return with_child(model, "model", base)


def length_batches(model: PreTrainedModel, features: Sequence[Features], budget: int) -> Iterator[Batch]:
    """Indices into `features`, and their padded inputs on the model's device."""
    return _padded(model, features, _groups(model, features, budget))


def _padded(model: PreTrainedModel, features: Sequence[Features], groups: list[list[int]]) -> Iterator[Batch]:
    device = model.device
    for rows in groups:
        inputs = pad_batch([features[row] for row in rows], padding_id(model))
        inputs.pop("labels", None)
        if device.type == "cuda":
            inputs = {name: tensor.pin_memory().to(device, non_blocking=True) for name, tensor in inputs.items()}
        yield rows, {name: tensor.to(device) for name, tensor in inputs.items()}


def token_batches(model: PreTrainedModel, features: Sequence[Features]) -> Iterator[tuple[list[int], Tokens]]:
    """Indices into `features`, and the tokens that a blend's cheap terms read, with each text as one node."""
    for rows, inputs in length_batches(model, features, _MOST_BUDGET):
        tokens = model.base_model.read_tokens(inputs["input_ids"], inputs["attention_mask"])
        yield (
            rows,
            tokens._replace(starts=torch.searchsorted(tokens.texts, torch.arange(len(rows), device=model.device))),
        )


def map_batches(
    compute: Callable[[PreTrainedModel, dict[str, Tensor]], Result],
    model: PreTrainedModel,
    features: Sequence[Features],
) -> Iterator[tuple[list[int], Result]]:
    """Indices into `features`, and what `compute` gives for their batch, without gradients."""
    compute, budget = torch.no_grad()(compute), batch_budget(model)
    if (
        backend_of(model).runs_one_batch_per_core
        and len(groups := _groups(model, features, budget)) >= 4 * torch.get_num_threads()
    ):
        # With enough to go round, a batch for each core: one that all cores share leaves some idle at its end.
        yield from map_on_cores(lambda batch: (batch[0], compute(model, batch[1])), _padded(model, features, groups))
        return
    chosen = getattr(model.config, "token_budget", budget)
    if model.device.type == "cuda" and chosen == HiPoolConfig.token_budget:
        # The default is sized for training, which keeps activations.
        chosen = budget
    remaining = dict(enumerate(features))
    while remaining:
        indices, sized = list(remaining), with_token_budget(model, min(chosen, budget))
        batches = length_batches(model, list(remaining.values()), budget)
        try:
            for rows, inputs in batches if model.device.type == "cpu" else read_ahead(batches):
                yield [indices[row] for row in rows], compute(sized, inputs)
                for row in rows:
                    del remaining[indices[row]]
        except torch.OutOfMemoryError:
            if (budget := budget // 2) < _LEAST_BUDGET:
                raise GraphpoolError(
                    f"{model.device} has too little free memory even for one text. Free some, or use the CPU."
                ) from None
            logger.info(f"{model.device} ran out of memory, so batches now hold {budget:,} tokens.")


def shuffled_batches(lengths: NDArray[Any], size: int, random: np.random.Generator) -> list[NDArray[Any]]:
    """One epoch's batches of similar length, as positions in lengths [texts]. Only the last may be short."""
    # Several pools even in a small set, or every epoch would have the same batches.
    pool_size = size * max(1, min(_BATCHES_PER_POOL, len(lengths) // (4 * size)))
    batches = []
    for pool in np.split(random.permutation(len(lengths)), range(pool_size, len(lengths), pool_size)):
        batches += np.split(pool[np.argsort(-lengths[pool], kind="stable")], range(size, len(pool), size))
    return [*(batches[index] for index in random.permutation(len(batches) - 1)), batches[-1]]


def compute_logits(model: PreTrainedModel, features: Sequence[Features]) -> Tensor:
    """Float32 logits [texts, labels] on the CPU."""
    model.eval()
    result = torch.empty(len(features), model.config.num_labels)
    for numbers, some in in_slices(features):
        for rows, batch in map_batches(lambda sized, inputs: sized(**inputs, return_dict=True).logits, model, some):
            result[[numbers[row] for row in rows]] = batch.float().cpu()
    if not result.isfinite().all():
        raise GraphpoolError("The model's output is not finite, so its weights are damaged. Train it again.")
    return result
