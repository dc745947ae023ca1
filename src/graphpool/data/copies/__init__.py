"""This package finds near-copies: texts that differ only by a footer, a quotation, some numbers or a cut end.

Texts with the same words are copies. `quotations` and `overlaps` link further texts, and linked texts form a family.
"""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet

from ..numbering import connected, numbered_in_order, numbered_together
from .overlaps import find_overlaps
from .quotations import find_quotations
from .words import Words

# A family with more different texts than this, and more than this share of them all, is taken for a chain.
_SMALL_FAMILY = 12
_LARGEST_FAMILY_SHARE = 0.1


def find_copies(*tables: pa.Table) -> NDArray[np.int64]:
    """Returns a number [rows] for the rows of all the tables, which near-copies share.

    Two pairs of texts are copies if both their first and their second texts are.
    """
    families = []
    for name in ("text", "text_pair"):
        if name in tables[0].column_names:
            texts = pa.chunked_array([chunk for table in tables for chunk in table[name].chunks])
            families.append(_families(Words(texts)))
    return numbered_together(families)


def _families(words: Words) -> NDArray[np.int64]:
    """Returns the number of each text's family [texts]."""
    _, distinct, which_distinct = np.unique(words.text_hashes(), return_index=True, return_inverse=True)
    texts = np.sort(distinct[words.lengths[distinct] > 0])
    largest = max(_SMALL_FAMILY, int(_LARGEST_FAMILY_SHARE * len(texts)))
    links = np.concatenate([find_quotations(words, texts, most_uses=largest), find_overlaps(words, texts)])

    families = connected(len(words.lengths), links)
    is_in_chain = np.bincount(families)[families[links[:, 0]]] > largest
    if is_in_chain.any():
        links = np.concatenate([links[~is_in_chain], _within_small_families(links[is_in_chain])])
        families = connected(len(words.lengths), links)
    return numbered_in_order(families[distinct][which_distinct])


def _within_small_families(links: NDArray[np.int64]) -> NDArray[np.int64]:
    """Returns those of links [links, 2] that break a chain into small families. Earlier links come first."""
    families = DisjointSet(np.unique(links).tolist())
    is_kept = np.zeros(len(links), np.bool_)
    for position, (first, second) in enumerate(links.tolist()):
        if families.subset_size(first) + families.subset_size(second) <= _SMALL_FAMILY:
            is_kept[position] = families.merge(first, second)
    return links[is_kept]
