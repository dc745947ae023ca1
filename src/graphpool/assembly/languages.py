"""Whether an encoder can read some texts."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from functools import cache

from py3langid.langid import MODEL_FILE, LanguageIdentifier
from transformers import PreTrainedTokenizerBase

from ..data.texts import Example

MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_SAMPLE_CHARACTERS = 400
_SURE, _MOST_FOREIGN, _MOST_UNKNOWN = 0.9, 0.2, 0.05
# Only a vocabulary made for English has room for all of these whole, unless it is huge.
_ENGLISH_WORDS, _HUGE_VOCABULARY = " shelves awkward thoroughly whispered eyebrows laughter", 200_000


@cache
def _identifier() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def _foreign_language(texts: list[str]) -> str | None:
    """The commonest language other than English, if such texts are more than a few."""

    def foreign(text: str) -> str | None:
        ranked = _identifier().rank(text)
        # Related languages share the probability, so only ruling out English, and zxx for no language, must be sure.
        is_sure = sum(chance for code, chance in ranked if code in ("en", "zxx")) < 1 - _SURE and ranked[0][1] > 0.3
        return ranked[0][0] if is_sure else None

    # A few words say little, so short texts are judged several at a time.
    size = math.ceil(60 / max(statistics.fmean(map(len, texts)), 1))
    found = [foreign(" ".join(texts[start : start + size])) for start in range(0, len(texts), size)]
    counts = Counter(filter(None, found))
    return counts.most_common(1)[0][0] if counts.total() > _MOST_FOREIGN * len(found) else None


def reading_problem(tokenizer: PreTrainedTokenizerBase, examples: Sequence[Example]) -> str | None:
    """Why the tokenizer's encoder would read these texts badly; None if there is no sign of that."""
    texts = [text[:_SAMPLE_CHARACTERS] for one in examples for text in (one.text, one.pair) if text]
    ids = [
        token for row in tokenizer(texts or [""], add_special_tokens=False, verbose=False).input_ids for token in row
    ]
    if (unknown := ids.count(tokenizer.unk_token_id) / max(len(ids), 1)) > _MOST_UNKNOWN:
        return f"{unknown:.0%} of the texts' tokens are unknown to it"
    is_english = (
        len(tokenizer.tokenize(_ENGLISH_WORDS)) == len(_ENGLISH_WORDS.split()) and len(tokenizer) < _HUGE_VOCABULARY
    )
    if is_english and texts and (language := _foreign_language(texts)):
        return f"it is made for English, and many texts are in another language (code {language!r})"
    return None
