"""Running a model over texts in batches of similar length, with the results in input order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import PreTrainedModel

from ..configuration.errors import GraphpoolError
from ..data.texts import Example, windows
from ..modeling.length_groups import group_by_length, ungroup
from ..runtime.processes import shared_out
from ..runtime.progress import progress_bar
from .backends import runs_int8
from .features import Features, Featurizer, length_of, pad_batch

# Positions in a batch. HiPool cuts a batch into encoder calls itself, and packs them better from a large one.
_CPU_BUDGET, _LARGE_BUDGET = 2048, 32768
# Texts are sorted by length within random pools of this many batches.
_BATCHES_PER_POOL = 50
Result = TypeVar("Result")


def padding_id(model: PreTrainedModel) -> int:
    return getattr(model.config.get_text_config(), "pad_token_id", None) or 0


def length_batches(
    model: PreTrainedModel, features: Sequence[Features]
) -> Iterator[tuple[list[int], dict[str, Tensor]]]:
    """Indices into `features`, and their padded inputs on the model's device."""
    device = model.device
    is_small = device.type == "cpu" and (model.config.model_type != "hipool" or runs_int8(model))
    budget = _CPU_BUDGET if is_small else _LARGE_BUDGET
    for rows in group_by_length([length_of(one) for one in features], budget):
        inputs = pad_batch([features[row] for row in rows], padding_id(model))
        yield rows, {name: tensor.to(device) for name, tensor in inputs.items() if name != "labels"}


def map_batches(
    compute: Callable[[dict[str, Tensor]], Result], model: PreTrainedModel, features: Sequence[Features]
) -> Iterator[tuple[list[int], Result]]:
    """Indices into `features`, and what `compute` gives for their batch, without gradients."""

    @torch.no_grad()
    def run(batch: tuple[list[int], dict[str, Tensor]]) -> tuple[list[int], Result]:
        return batch[0], compute(batch[1])

    threads, batches = torch.get_num_threads(), length_batches(model, features)
    if threads == 1 or len(features) < 4 * threads or not runs_int8(model):
        yield from map(run, batches)
        return
    # A batch for each core: one that all cores share leaves some idle at its end.
    pending: deque[Future[tuple[list[int], Result]]] = deque()
    pool = ThreadPoolExecutor(threads, initializer=lambda: torch.get_num_threads() and torch.set_num_threads(1))
    try:
        for batch in batches:
            pending.append(pool.submit(run, batch))
            if len(pending) > 4 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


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
    groups, logits = [], [torch.empty(0, model.config.num_labels)]
    for rows, batch in map_batches(lambda inputs: model(**inputs, return_dict=True).logits, model, features):
        groups.append(rows)
        logits.append(batch.float().cpu())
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
