"""The JSON bodies of requests. Those of /predict and /embed follow Text Embeddings Inference."""

from typing import Annotated, Literal, cast

from pydantic import BaseModel, Field

DEFAULT_QUOTATIONS = 3

# One input of the model: a list of one text, or of the two texts of a pair.
TextOrPair = Annotated[list[str], Field(min_length=1, max_length=2)]
# What turns logits into scores, by the names that transformers' pipeline uses.
ScoreFunction = Literal["softmax", "sigmoid", "none"]
SpanKind = Literal["sentences", "chunks"]


class _Body(BaseModel):
    """The fields that every body may have."""

    # False refuses a text that the model would not read to its end.
    truncate: bool | None = None
    truncation_direction: Literal["right", "Right"] = "right"


class PredictBody(_Body):
    """A text "a", a pair ["a", "b"], or a batch such as [["a"], ["b"]]."""

    inputs: str | TextOrPair | Annotated[list[TextOrPair], Field(min_length=1)]
    raw_scores: bool = False

    @property
    def is_batch(self) -> bool:
        """Returns whether the answer is a list with one result for each input."""
        return isinstance(self.inputs, list) and isinstance(self.inputs[0], list)

    def texts(self) -> list[TextOrPair]:
        """Returns the inputs as a batch."""
        if isinstance(self.inputs, str):
            return [[self.inputs]]
        if self.is_batch:
            return cast(list[TextOrPair], self.inputs)
        return [cast(TextOrPair, self.inputs)]


class ExplainBody(PredictBody):
    """Inputs as for /predict, with the label to explain, the spans to score and the number of quotations."""

    label: str | None = None
    spans: SpanKind | None = None
    evidence: int = Field(default=DEFAULT_QUOTATIONS, ge=1)


class EmbedBody(_Body):
    """A text, or a list of texts."""

    inputs: str | Annotated[list[str], Field(min_length=1)]
    normalize: bool = False

    def texts(self) -> list[TextOrPair]:
        """Returns the inputs as a batch."""
        if isinstance(self.inputs, str):
            return [[self.inputs]]
        return [[text] for text in self.inputs]


class ClientPair(BaseModel):
    """A text, and perhaps a second one, as transformers' pipeline names them."""

    text: str
    text_pair: str | None = None


class ClientParameters(BaseModel):
    """How many labels to give for each text, and how to score them."""

    top_k: int | None = Field(default=None, ge=1)
    function_to_apply: ScoreFunction | None = None


class ClientBody(_Body):
    """What huggingface_hub's InferenceClient sends. Here a list is always a batch."""

    inputs: str | ClientPair | Annotated[list[str | ClientPair], Field(min_length=1)]
    parameters: ClientParameters | None = None

    @property
    def top_k(self) -> int | None:
        """Returns how many labels each text gets, or None for all."""
        return self.parameters.top_k if self.parameters else None

    @property
    def function_to_apply(self) -> ScoreFunction | None:
        """Returns the function that gives the scores, or None for the model's own."""
        return self.parameters.function_to_apply if self.parameters else None

    def texts(self) -> list[TextOrPair]:
        """Returns the inputs as a batch."""
        items = self.inputs if isinstance(self.inputs, list) else [self.inputs]
        return [_text_or_pair(item) for item in items]


def _text_or_pair(item: str | ClientPair) -> TextOrPair:
    if isinstance(item, str):
        return [item]
    if item.text_pair is None:
        return [item.text]
    return [item.text, item.text_pair]
