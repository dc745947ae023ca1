"""Runs a job block by block.

The blocks follow from the input and the model alone. So no result depends on how many processes share them, or on
where the job was stopped.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import TypeVar

from accelerate.utils import gather_object
from transformers import PreTrainedModel

from ..data.texts import WINDOW_CHARACTERS, Example
from ..encoding.features import length_of
from ..runtime.processes import is_launched, process_count
from ..runtime.progress import TextProgress
from ..runtime.threads import read_ahead
from .dealing import own_windows
from .job import Block, Job, Result

Item = TypeVar("Item")

# Characters times the weights that each token passes through. This much takes a laptop a few seconds.
_WORK_IN_BLOCK = 4e12
_FEWEST_CHARACTERS = 16_000


def block_characters(model: PreTrainedModel) -> int:
    """Returns the size of a block that the model encodes in a few seconds, so that a stop loses little."""
    config = model.config.get_text_config()
    # A transformer layer has about 12 square matrices' worth of weights.
    weights = 12 * config.hidden_size**2 * getattr(config, "num_hidden_layers", 12)
    if model.device.type != "cpu" or weights <= 0:
        return WINDOW_CHARACTERS
    characters = max(_WORK_IN_BLOCK / weights, _FEWEST_CHARACTERS)
    return int(min(characters, WINDOW_CHARACTERS))


def compute_own_blocks(
    job: Job[Result], examples: Iterable[Example], total: int, finished: Mapping[int, int] | None = None
) -> Iterator[tuple[int, Block, Result]]:
    """Yields the number, the block and the result of each block in this process's share.

    Args:
        job: The job to run.
        examples: All the texts of the job, in every process.
        total: How many texts there are.
        finished: For a job with a journal, the blocks to skip: how many texts each has, by its number. Without a
            journal, the processes take the blocks in turn, as `gather_in_order` needs.
    """
    in_turn = finished is None
    finished = finished or {}
    processes = process_count()
    own_share = own_windows(examples, job.block_characters, finished, in_turn)
    blocks = read_ahead((number, job.tokenize(window)) for number, window in own_share)

    texts_left = total - sum(finished.values())
    with TextProgress(job.description, total, total - texts_left) as progress:
        for number, block in blocks:
            result = job.compute(block)
            # The bar assumes that the other processes keep pace with this one.
            texts = min(processes * len(block.examples), texts_left)
            progress.advance(texts, processes * sum(map(length_of, block.features)))
            texts_left -= texts
            yield number, block, result
    job.finish()


def gather_in_order(own_items: Iterator[Item]) -> Iterator[Item]:
    """Yields every process's items in the order of their blocks, given one for each block of this process."""
    if not is_launched():
        yield from own_items
        return
    while True:
        # The blocks were dealt out in turn, so one from each process makes the next few in order.
        gathered = gather_object(list(islice(own_items, 1)))
        if not gathered:
            return
        yield from gathered


def compute_all_blocks(job: Job[Result], examples: Iterable[Example], total: int) -> Iterator[Result]:
    """Yields the result of every block, in order, in every process."""
    return gather_in_order(result for _, _, result in compute_own_blocks(job, examples, total))
