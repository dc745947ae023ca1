"""Dividing texts into blocks. These follow from the input and the model alone, so no result depends on who ran it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from accelerate.utils import gather_object
from transformers import PreTrainedModel

from ..data.texts import WINDOW_CHARACTERS, Example, windows
from ..encoding.features import Features, Featurizer, length_of
from ..runtime.processes import is_launched, process_count, process_group
from ..runtime.progress import TextProgress
from ..runtime.threads import read_ahead

# Characters times the weights that each token passes through: a few seconds of a laptop.
_BLOCK_WORK, _FEWEST_CHARACTERS = 4e12, 16_000


class Work(NamedTuple):
    description: str
    featurizer: Featurizer
    compute: Callable[[list[Example], list[Features]], Any]
    characters: int  # in a block


def block_characters(model: PreTrainedModel) -> int:
    config = model.config.get_text_config()
    weights = 12 * getattr(config, "num_hidden_layers", 12) * config.hidden_size**2
    if model.device.type != "cpu" or weights <= 0:
        return WINDOW_CHARACTERS
    return int(min(max(_BLOCK_WORK / weights, _FEWEST_CHARACTERS), WINDOW_CHARACTERS))


def own_blocks(
    work: Work, examples: Iterable[Example], total: int, done: Mapping[int, int] | None = None
) -> Iterator[tuple[int, Any]]:
    """The number and the result of each block in this process's share. `done` has the sizes of those to skip."""
    done, count = done or {}, process_count()
    remaining = (one for one in enumerate(windows(examples, work.characters)) if one[0] not in done)
    own = islice(remaining, process_group().process_index if is_launched() else 0, None, count)
    left = total - sum(done.values())
    with TextProgress(work.description, total, total - left) as progress:
        for number, block, features in read_ahead((number, one, work.featurizer(one)) for number, one in own):
            result = work.compute(block, features)
            # The other processes are taken to keep pace.
            progress.advance(min(count * len(block), left), count * sum(map(length_of, features)))
            left = max(left - count * len(block), 0)
            yield number, result
    work.featurizer.report_truncation()


def all_blocks(work: Work, examples: Iterable[Example], total: int) -> Iterator[Any]:
    """Every block's result, in order, in every process."""
    results = (result for _, result in own_blocks(work, examples, total))
    if not is_launched():
        yield from results
        return
    while gathered := gather_object(list(islice(results, 1))):
        yield from gathered
