"""Does with texts that are too long for the model what a request asks: it cuts them at either end, or refuses them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from ..configuration.errors import GraphpoolError
from ..data.texts import Example
from ..encoding.features import Featurizer
from ..families import family_of
from ..predictor import Predictor
from .errors import TooLargeError

Result = TypeVar("Result")

_MAX_TOKENS_PER_CHARACTER = 4


class Truncation(NamedTuple):
    """What a request says about texts that are too long."""

    is_allowed: bool = True
    side: str | None = None  # "left" or "right", or None for the tokenizer's own


@dataclass(frozen=True)
class Truncating(Generic[Result]):
    """Runs an action of a lane under a request's `Truncation`. Each result comes with whether its text was cut."""

    action: Callable[[Predictor, list[list[str]]], Iterable[Result]]
    truncation: Truncation

    def __call__(self, predictor: Predictor, texts: list[list[str]]) -> list[tuple[Result, bool]]:
        featurizer = Featurizer(predictor.tokenizer, predictor.model.config)
        are_truncated = [_is_truncated(parts, featurizer) for parts in texts]
        if any(are_truncated):
            self._check_that_it_may_cut(featurizer)
        # Each lane has a tokenizer of its own.
        own_side = predictor.tokenizer.truncation_side
        predictor.tokenizer.truncation_side = self.truncation.side or own_side
        try:
            return list(zip(self.action(predictor, texts), are_truncated, strict=True))
        finally:
            predictor.tokenizer.truncation_side = own_side

    def _check_that_it_may_cut(self, featurizer: Featurizer) -> None:
        too_long = f"A text is longer than the {featurizer.limit:,} tokens that this model reads"
        if not self.truncation.is_allowed:
            raise TooLargeError(f"{too_long}. Shorten it, or set truncate to true.")
        if self.truncation.side == "left" and family_of(featurizer.config).reads_in_chunks:
            raise GraphpoolError(
                f"{too_long}, and this model always keeps the first. Shorten it, or leave truncation_direction out."
            )


def _is_truncated(parts: list[str], featurizer: Featurizer) -> bool:
    """Returns whether the model reads only some of a text or a pair. Only a long one is tokenized to find out."""
    # Two more characters for each part leave room for the special tokens.
    most_tokens = _MAX_TOKENS_PER_CHARACTER * sum(len(part) + 2 for part in parts)
    if most_tokens <= featurizer.limit:
        return False
    truncated_before = featurizer.truncated
    pair = parts[1] if len(parts) > 1 else None
    featurizer([Example("", parts[0], pair)])
    return featurizer.truncated > truncated_before
