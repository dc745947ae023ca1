"""Deals the blocks of a job out to its processes. The blocks themselves are the same for any number of those."""

import math
from collections.abc import Container, Iterable, Iterator
from itertools import islice, pairwise

from accelerate.utils import broadcast_object_list

from ..data.shared_examples import SharedExamples
from ..data.texts import Example, is_full_window, windows
from ..readers.sharing import share
from ..runtime.processes import is_launched, process_count, process_group

# A process that gets many runs of blocks, from all over the input, ends at about the same time as the others.
_LONGEST_RUN = 256


def own_windows(
    examples: Iterable[Example], characters: int, finished: Container[int], in_turn: bool
) -> Iterator[tuple[int, list[Example]]]:
    """Returns the number and the examples of each block that this process is to compute. Every process must call it.

    Args:
        examples: All the texts of the job.
        characters: The size of a block.
        finished: The numbers of the blocks to skip.
        in_turn: The processes must take one block each in turn, so that the results can be passed on as they come.
            Otherwise they take runs of blocks, and so seldom read the same piece of the input.
    """
    processes = process_count()
    rank = process_group().process_index if is_launched() else 0
    if not isinstance(examples, SharedExamples):
        numbered = enumerate(windows(examples, characters))
        return islice(
            ((number, window) for number, window in numbered if number not in finished), rank, None, processes
        )

    blocks = _find_blocks(examples, characters, rank, processes)
    remaining = [number for number in range(len(blocks)) if number not in finished]
    own = remaining[rank::processes] if in_turn else _own_runs(remaining, rank, processes)
    return zip(own, examples.in_windows(blocks[number] for number in own), strict=True)


def _own_runs(numbers: list[int], rank: int, processes: int) -> list[int]:
    """Divides the blocks into equally many runs for each process, and returns the numbers in those of this one."""
    runs = processes * math.ceil(len(numbers) / (processes * _LONGEST_RUN))
    return [numbers[position] for run in range(rank, runs, processes) for position in share(len(numbers), run, runs)]


def _find_blocks(examples: SharedExamples, most_characters: int, rank: int, processes: int) -> list[range]:
    """Returns the positions of each block's texts, as `windows` would divide them, without reading any.

    Each process knows the lengths of only its own texts. So they take turns, and hand on the block that is still open.
    """
    edges = [0]
    position = 0
    characters = 0  # of the open block
    for turn in range(processes):
        new_edges = []
        if turn == rank:
            start = edges[-1]
            for length in examples.own_lengths:
                position += 1
                characters += length
                if is_full_window(position - start, characters, most_characters):
                    new_edges.append(position)
                    start = position
                    characters = 0
        new_edges, position, characters = broadcast_object_list([new_edges, position, characters], from_process=turn)
        edges += new_edges
    if position > edges[-1]:
        edges.append(position)
    return [range(start, stop) for start, stop in pairwise(edges)]
