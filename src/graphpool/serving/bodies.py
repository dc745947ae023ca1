"""The JSON bodies of requests. Those of /predict and /embed follow Text Embeddings Inference."""

from typing import Annotated, Any, Literal, cast

from pydantic import BaseModel, Field, WithJsonSchema, field_validator, model_validator

from .truncation import Truncation

DEFAULT_QUOTATIONS = 3
BATCH_HINT = 'A batch is [["a"], ["b"], ["c"]], with a list for each text.'
SHARE_SCHEMA = {"type": "number", "exclusiveMinimum": 0, "maximum": 1}

# One input of the model: a list of one text, or of the two texts of a pair.
TextOrPair = Annotated[list[str], Field(min_length=1, max_length=2)]
# What turns logits into scores, by the names that transformers' pipeline uses.
ScoreFunction = Literal["softmax", "sigmoid", "none"]
SpanKind = Literal["sentences", "chunks", "words"]

# These are the parameters of Text Embeddings Inference that some route lacks, each with what to do about that.
_ADVICE_BY_PARAMETER = {
    "prompt_name": "This model has no prompts. Leave it out.",
    "raw_scores": "Leave it out, or send it to /predict.",
    "normalize": "Leave it out, or send it to /embed.",
    "dimensions": "Leave it out, or send it to /embed.",
    "encoding_format": "Leave it out, or send it to /embed.",
}


class _Body(BaseModel):
    """The fields that every body may have."""

    truncate: bool | None = Field(None, description="False refuses a text that the model would not read whole.")
    truncation_direction: Literal["left", "Left", "right", "Right"] | None = Field(
        None, description="The end at which a text that is too long is cut. By default, the tokenizer decides."
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_parameters_without_effect(cls, body: object) -> object:
        if isinstance(body, dict):
            for name, advice in _ADVICE_BY_PARAMETER.items():
                # Clients send null or false for what is not set.
                if body.get(name) and name not in cls.model_fields:
                    raise ValueError(f"This route does not take {name}. {advice}")
        return body

    def truncation(self) -> Truncation:
        """Returns what the request says about texts that are too long."""
        side = self.truncation_direction.lower() if self.truncation_direction else None
        return Truncation(is_allowed=self.truncate is not False, side=side)


class _ReviewFields(BaseModel):
    """Describes the options that mark answers for review. review_options.py reads them, and the library judges them."""

    min_accuracy: Annotated[Any, WithJsonSchema(SHARE_SCHEMA)] = None
    min_recall: Annotated[Any, WithJsonSchema({"type": "object", "additionalProperties": SHARE_SCHEMA})] = None
    max_novelty: Annotated[Any, WithJsonSchema(SHARE_SCHEMA)] = None


class InputsBody(_ReviewFields, _Body):
    """The inputs of /predict and /explain."""

    inputs: str | TextOrPair | Annotated[list[TextOrPair], Field(min_length=1)]

    @field_validator("inputs", mode="before")
    @classmethod
    def _refuse_flat_batch(cls, inputs: object) -> object:
        if isinstance(inputs, list) and len(inputs) > 2 and all(isinstance(item, str) for item in inputs):
            raise ValueError(f"inputs is a list of {len(inputs):,} texts, but a list is a text or a pair. {BATCH_HINT}")
        return inputs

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


class PredictBody(InputsBody):
    """A text "a", a pair ["a", "b"], or a batch such as [["a"], ["b"]]."""

    raw_scores: bool = Field(False, description="Gives logits in place of probabilities.")


class ExplainBody(InputsBody):
    """Inputs as for /predict, with the label to explain, the spans to score and the number of quotations."""

    label: str | None = None
    spans: SpanKind | None = None
    evidence: int = Field(default=DEFAULT_QUOTATIONS, ge=1)


class EmbedBody(_Body):
    """A text, or a list of texts."""

    inputs: str | Annotated[list[str], Field(min_length=1)]
    normalize: bool = Field(False, description="Scales each vector to the length 1.")
    dimensions: int | None = Field(None, ge=1, description="Keeps only so many numbers of each vector, the first.")
    encoding_format: Literal["float"] | None = None

    def texts(self) -> list[TextOrPair]:
        """Returns the inputs as a batch."""
        if isinstance(self.inputs, str):
            return [[self.inputs]]
        return [[text] for text in self.inputs]


class ClientPair(BaseModel):
    """A text, and perhaps a second one, as transformers' pipeline names them."""

    text: str
    text_pair: str | None = None


class ClientParameters(_ReviewFields):
    """How many labels to give for each text, and how to score them."""

    top_k: int | None = Field(default=None, ge=1)
    function_to_apply: ScoreFunction | None = None


class ClientBody(_ReviewFields, _Body):
    """What huggingface_hub's InferenceClient sends. Here a list is always a batch."""

    inputs: str | ClientPair | Annotated[list[str | ClientPair], Field(min_length=1)]
    parameters: ClientParameters | None = None
    raw_scores: bool = Field(False, description="Gives logits, whatever `function_to_apply` says.")

    @property
    def top_k(self) -> int | None:
        """Returns how many labels each text gets, or None for all."""
        return self.parameters.top_k if self.parameters else None

    @property
    def function_to_apply(self) -> ScoreFunction | None:
        """Returns the function that gives the scores, or None for the model's own."""
        if self.raw_scores:
            return "none"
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
