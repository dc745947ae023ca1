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
from ..families import family_of, reads_layers
from ..modeling.modeling_hipool import HiPoolForSequenceClassification
from ..modeling.term_module import Tokens
from ..runtime.threads import map_on_cores, read_ahead
from .backends import backend_of
from .backends.backend import with_child
from .features import Features, length_of, pad_batch
from .stored_tokens import in_slices

logger = logging.getLogger(__name__)

# A budget is the number of positions in a padded batch.
_LEAST_BUDGET = 256
_CPU_BUDGET = 2048
# HiPool cuts a batch into encoder calls itself, and packs them better from a large one.
_LARGE_BUDGET = 32768
_MOST_BUDGET = 131072
# With fewer batches than this for each core, some cores would stand idle at the end.
_LEAST_BATCHES_PER_CORE = 4
# Texts are sorted by length within random pools of this many batches.
_BATCHES_PER_POOL = 50
# The indices of some texts, and their padded inputs.
Batch = tuple[list[int], dict[str, Tensor]]
Result = TypeVar("Result")


def padding_id(model: PreTrainedModel) -> int:
    """Returns the id that pads a model's inputs. Padding is masked, so 0 serves where the encoder names none."""
    return getattr(model.config.get_text_config(), "pad_token_id", None) or 0


def batch_budget(model: PreTrainedModel) -> int:
    """Returns the number of positions in a batch that suits the model and its device."""
    if model.device.type == "cuda":
        config = model.config.get_text_config()
        # Every layer's output in float32, and about sixteen times one of them for the layer at work.
        position_bytes = 4 * config.hidden_size * (getattr(config, "num_hidden_layers", 24) + 16)
        free_bytes, _ = torch.cuda.mem_get_info(model.device)
        return min(max(free_bytes // (2 * position_bytes), _LEAST_BUDGET), _MOST_BUDGET)
    if model.device.type != "cpu":
        return _LARGE_BUDGET
    if not reads_layers(model):
        return _MOST_BUDGET
    if family_of(model.config).reads_in_chunks and not backend_of(model).runs_one_batch_per_core:
        return _LARGE_BUDGET
    return _CPU_BUDGET


def length_batches(model: PreTrainedModel, features: Sequence[Features], budget: int) -> Iterator[Batch]:
    """Yields indices into `features`, with their padded inputs on the model's device."""
    return _padded(model, features, _groups(model, features, budget))


def token_batches(model: PreTrainedModel, features: Sequence[Features]) -> Iterator[tuple[list[int], Tokens]]:
    """Yields indices into `features`, with the tokens that a blend's cheap terms read. Each text is one node."""
    for rows, inputs in length_batches(model, features, _MOST_BUDGET):
        tokens = model.base_model.read_tokens(inputs["input_ids"], inputs["attention_mask"])
        text_starts = torch.searchsorted(tokens.texts, torch.arange(len(rows), device=model.device))
        yield rows, tokens._replace(starts=text_starts)


def map_batches(
    compute: Callable[[PreTrainedModel, dict[str, Tensor]], Result],
    model: PreTrainedModel,
    features: Sequence[Features],
) -> Iterator[tuple[list[int], Result]]:
    """Yields indices into `features`, with what `compute` gives for their batch, without gradients."""
    compute = torch.no_grad()(compute)
    budget = batch_budget(model)
    if backend_of(model).runs_one_batch_per_core:
        groups = _groups(model, features, budget)
        if len(groups) >= _LEAST_BATCHES_PER_CORE * torch.get_num_threads():
            batches = _padded(model, features, groups)
            yield from map_on_cores(lambda batch: (batch[0], compute(model, batch[1])), batches)
            return
    yield from _map_within_memory(compute, model, features, budget)


def _map_within_memory(
    compute: Callable[[PreTrainedModel, dict[str, Tensor]], Result],
    model: PreTrainedModel,
    features: Sequence[Features],
    budget: int,
) -> Iterator[tuple[list[int], Result]]:
    """Runs one batch at a time, and halves the budget whenever the device runs out of memory."""
    token_budget = getattr(model.config, "token_budget", budget)
    if model.device.type == "cuda" and token_budget == HiPoolConfig.token_budget:
        # The default is sized for training, which keeps activations.
        token_budget = budget
    remaining = dict(enumerate(features))
    while remaining:
        indices = list(remaining)
        sized_model = _with_token_budget(model, min(token_budget, budget))
        batches = length_batches(model, list(remaining.values()), budget)
        if model.device.type != "cpu":
            batches = read_ahead(batches)
        try:
            for rows, inputs in batches:
                yield [indices[row] for row in rows], compute(sized_model, inputs)
                for row in rows:
                    del remaining[indices[row]]
        except torch.OutOfMemoryError:
            budget //= 2
            if budget < _LEAST_BUDGET:
                raise GraphpoolError(
                    f"{model.device} has too little free memory even for one text. Free some, or use the CPU."
                ) from None
            logger.info(f"{model.device} ran out of memory, so batches now hold {budget:,} tokens.")


def _with_token_budget(model: PreTrainedModel, positions: int) -> PreTrainedModel:
    """Returns a HiPool model's twin whose encoder calls have at most so many positions. Other models need none."""
    if not isinstance(model, HiPoolForSequenceClassification):
        return model
    base = copy.copy(model.model)
    base.config = copy.copy(base.config)
    base.config.token_budget = positions
    return with_child(model, "model", base)


def _groups(model: PreTrainedModel, features: Sequence[Features], budget: int) -> list[list[int]]:
    return backend_of(model).group([length_of(text) for text in features], budget)


def _padded(model: PreTrainedModel, features: Sequence[Features], groups: list[list[int]]) -> Iterator[Batch]:
    device = model.device
    for rows in groups:
        inputs = pad_batch([features[row] for row in rows], padding_id(model))
        inputs.pop("labels", None)
        if device.type == "cuda":
            inputs = {name: tensor.pin_memory().to(device, non_blocking=True) for name, tensor in inputs.items()}
        yield rows, {name: tensor.to(device) for name, tensor in inputs.items()}


def shuffled_batches(lengths: NDArray[Any], size: int, random: np.random.Generator) -> list[NDArray[Any]]:
    """Returns one epoch's batches of similar length, as positions in lengths [texts]. Only the last may be short."""
    # Several pools even in a small set, or every epoch would have the same batches.
    pool_size = size * max(1, min(_BATCHES_PER_POOL, len(lengths) // (4 * size)))
    batches = []
    for pool in np.split(random.permutation(len(lengths)), range(pool_size, len(lengths), pool_size)):
        batches += np.split(pool[np.argsort(-lengths[pool], kind="stable")], range(size, len(pool), size))
    return [*(batches[index] for index in random.permutation(len(batches) - 1)), batches[-1]]


def compute_logits(model: PreTrainedModel, features: Sequence[Features]) -> Tensor:
    """Returns a model's logits [texts, labels], in float32 and on the CPU."""
    model.eval()
    result = torch.empty(len(features), model.config.num_labels)

    def logits_of(sized_model: PreTrainedModel, inputs: dict[str, Tensor]) -> Tensor:
        return sized_model(**inputs, return_dict=True).logits

    for slice_rows, slice_features in in_slices(features):
        for positions, logits in map_batches(logits_of, model, slice_features):
            result[[slice_rows[position] for position in positions]] = logits.float().cpu()
    check_finite(result)
    return result


def check_finite(logits: Tensor) -> None:
    """Refuses logits [texts, labels] that only damaged weights can give."""
    if not logits.isfinite().all():
        raise GraphpoolError("The model's output is not finite, so its weights are damaged. Train it again.")
