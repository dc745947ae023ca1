"""The bodies of requests. Those of /predict and /embed follow Text Embeddings Inference."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

MOST_TEXTS = 1024
_OneOrTwo = Annotated[list[str], Field(min_length=1, max_length=2)]


class _Body(BaseModel):
    # False refuses a text that the model would not read to its end.
    truncate: bool | None = None
    truncation_direction: Literal["right", "Right"] = "right"


class PredictBody(_Body):
    """A text, a pair, or a batch of those, each in a list."""

    inputs: str | _OneOrTwo | Annotated[list[_OneOrTwo], Field(min_length=1)]
    raw_scores: bool = False

    @property
    def is_batch(self) -> bool:
        return isinstance(self.inputs, list) and isinstance(self.inputs[0], list)

    def texts(self) -> list[Any]:
        return list(self.inputs) if self.is_batch else [[self.inputs] if isinstance(self.inputs, str) else self.inputs]


class ExplainBody(PredictBody):
    label: str | None = None
    spans: Literal["sentences", "chunks"] | None = None
    evidence: int = Field(default=3, ge=1)


class EmbedBody(_Body):
    inputs: str | Annotated[list[str], Field(min_length=1)]
    normalize: bool = False

    def texts(self) -> list[Any]:
        return [[text] for text in ([self.inputs] if isinstance(self.inputs, str) else self.inputs)]


class _Pair(BaseModel):
    text: str
    text_pair: str | None = None


class _Parameters(BaseModel):
    top_k: int | None = Field(default=None, ge=1)
    function_to_apply: Literal["softmax", "sigmoid", "none"] | None = None


class ClientBody(_Body):
    """What huggingface_hub's InferenceClient sends. Here a list is always a batch."""

    inputs: str | _Pair | Annotated[list[str | _Pair], Field(min_length=1)]
    parameters: _Parameters | None = None

    def texts(self) -> list[Any]:
        items = self.inputs if isinstance(self.inputs, list) else [self.inputs]
        return [[one] if isinstance(one, str) else list(one.model_dump(exclude_none=True).values()) for one in items]
