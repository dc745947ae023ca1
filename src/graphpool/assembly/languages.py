"""Judges whether an encoder can read the language of some texts."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from functools import cache

from py3langid.langid import MODEL_FILE, LanguageIdentifier
from transformers import PreTrainedTokenizerBase

from ..data.texts import Example

MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

# Only the start of each text is judged.
_SAMPLE_CHARACTERS = 400
# A few words say little about their language, so short texts are joined into samples of about this length.
_FEWEST_CHARACTERS = 60
# An encoder suits the texts up to these shares of unknown tokens, and of samples in another language.
_MOST_UNKNOWN = 0.05
_MOST_FOREIGN = 0.2
# Related languages share their probability, so a foreign one needs little, as long as English has much less.
_LEAST_FOREIGN_PROBABILITY = 0.3
_MOST_ENGLISH_PROBABILITY = 0.1
# The code "zxx" stands for text in no language, such as numbers.
_NOT_FOREIGN = ("en", "zxx")
# Only a vocabulary that is made for English has room for all these words whole, unless it is huge.
_ENGLISH_WORDS = " shelves awkward thoroughly whispered eyebrows laughter"
_HUGE_VOCABULARY = 200_000


def reading_problem(tokenizer: PreTrainedTokenizerBase, examples: Sequence[Example]) -> str | None:
    """Returns why the tokenizer's encoder would read these texts badly, or None if there is no sign of that."""
    texts = [text[:_SAMPLE_CHARACTERS] for example in examples for text in (example.text, example.pair) if text]
    if not texts:
        return None
    rows = tokenizer(texts, add_special_tokens=False, verbose=False).input_ids
    token_ids = [token_id for row in rows for token_id in row]
    unknown_share = token_ids.count(tokenizer.unk_token_id) / max(len(token_ids), 1)
    if unknown_share > _MOST_UNKNOWN:
        return f"{unknown_share:.0%} of the texts' tokens are unknown to it"
    if _is_made_for_english(tokenizer):
        language = _commonest_foreign_language(texts)
        if language is not None:
            return f"it is made for English, and many texts are in another language (code {language!r})"
    return None


def _is_made_for_english(tokenizer: PreTrainedTokenizerBase) -> bool:
    keeps_words_whole = len(tokenizer.tokenize(_ENGLISH_WORDS)) == len(_ENGLISH_WORDS.split())
    return keeps_words_whole and len(tokenizer) < _HUGE_VOCABULARY


def _commonest_foreign_language(texts: list[str]) -> str | None:
    """Returns the code of the commonest language other than English, if more than a few texts are not in English."""
    texts_per_sample = math.ceil(_FEWEST_CHARACTERS / statistics.fmean(map(len, texts)))
    samples = [" ".join(texts[start : start + texts_per_sample]) for start in range(0, len(texts), texts_per_sample)]
    counts = Counter(language for language in map(_foreign_language, samples) if language is not None)
    if counts.total() <= _MOST_FOREIGN * len(samples):
        return None
    commonest, _ = counts.most_common(1)[0]
    return commonest


def _foreign_language(text: str) -> str | None:
    """Returns the code of a text's language, if that is clearly not English."""
    ranked = _identifier().rank(text)
    language, probability = ranked[0]
    english_probability = sum(chance for code, chance in ranked if code in _NOT_FOREIGN)
    if english_probability < _MOST_ENGLISH_PROBABILITY and probability > _LEAST_FOREIGN_PROBABILITY:
        return language
    return None


@cache
def _identifier() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
