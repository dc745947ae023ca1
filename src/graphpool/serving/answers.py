"""Describes the server's answers for OpenAPI. The routes write plain JSON, which is quicker than checking each one."""

from typing import Any, Literal

from pydantic import BaseModel, Field


class _Marks(BaseModel):
    review: bool | None = Field(None, description="Whether a person should check the answer, if that was asked for.")
    novelty: float | None = Field(None, description="Beside `review`. About 5% of ordinary texts pass 0.95.")
    review_notice: str | None = Field(None, description="Why every answer is marked, if a promise cannot be reached.")


class LabelEntry(_Marks):
    """One label's score for one text."""

    label: str
    score: float
    predicted: bool | None = Field(None, description="Multi-label: whether the score reaches the label's threshold.")


class Span(BaseModel):
    """A part of a text, with how much it supports the explained label."""

    start: int
    end: int
    score: float
    part: Literal["text", "text_pair"] | None = Field(None, description="In a pair, the text that the span is in.")


class Quotation(Span):
    """A span that supports the prediction, with its words."""

    text: str
    label: str | None = Field(None, description="Multi-label: the label that it supports.")
    page: int | None = Field(None, description="In a PDF, the page on which it starts.")


class Explanation(_Marks):
    """A prediction, with the parts of the text that decided it."""

    label: str | None = Field(None, description="Single-label: the most likely label.")
    labels: list[str] | None = Field(None, description="Multi-label: the labels that apply.")
    score: float | None = Field(None, description="The probability of `label`, or the number of a regression.")
    scores: dict[str, float] | None = None
    explained_label: str | None
    spans: list[Span]
    spans_by_label: dict[str, list[Span]] | None = Field(
        None, description="Multi-label: the spans of each of `labels`."
    )
    evidence: list[Quotation]


class DocumentExplanation(Explanation):
    """The explanation of a document."""

    notes: list[str] = Field(description="How the text may differ from what a person sees, as with scanned pages.")


class Info(BaseModel):
    """The model, and the server's promises and limits."""

    name: str | None
    checksum: str
    model_type: str
    problem_type: str
    labels: list[str]
    thresholds: list[float] | None
    pairs: bool
    fast: bool
    min_accuracy: float | None
    min_recall: dict[str, float]
    max_novelty: float | None
    max_input_length: int | None
    max_client_batch_size: int
    max_body_bytes: int
    max_queue: int
    version: str


class Health(BaseModel):
    """The answer of a server that runs."""

    status: Literal["ok"]


class Error(BaseModel):
    """Why a request has no answer."""

    error: str
    error_type: Literal["Validation", "Overloaded", "Backend", "Unhealthy"]


Responses = dict[int | str, dict[str, Any]]

KEY_RESPONSES: Responses = {401: {"model": Error, "description": "The API key is missing or wrong."}}
MODEL_RESPONSES: Responses = {
    200: {
        "headers": {
            "X-Truncated-Texts": {
                "description": "The number of texts that the model did not read whole. /embed never has it.",
                "schema": {"type": "integer"},
            }
        }
    },
    **KEY_RESPONSES,
    408: {"model": Error, "description": "The body stalled."},
    413: {"model": Error, "description": "The request has too many bytes or texts, or a text that it may not cut."},
    422: {"model": Error, "description": "The request is wrong, or does not suit the model."},
    429: {"model": Error, "description": "The queue is full."},
    500: {"model": Error, "description": "The model failed."},
    503: {"model": Error, "description": "The server stopped before the answer was ready."},
}
