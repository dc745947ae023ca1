"""What the operator of a server has chosen, and the limit that is fixed."""

from dataclasses import dataclass, field

from ..jobs.promises import ReviewOptions

MAX_TEXTS_PER_REQUEST = 1024


@dataclass(frozen=True)
class ServerSettings:
    """The keywords of `serve` that decide how requests are answered, and the key that they must bring."""

    fast: bool
    max_body_bytes: int
    max_queue: int
    api_key: str | None = field(repr=False)
    review: ReviewOptions = field(default_factory=ReviewOptions)  # a request may replace each of these
    model_name: str | None = None  # clients see it, so it is never a path
    body_timeout: float | None = None  # in seconds
