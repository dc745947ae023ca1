"""The server's routes. Each passes its request to the service, and shapes the answer."""

import secrets
from collections.abc import Sequence
from importlib.metadata import version
from typing import Annotated

import prometheus_client as prometheus
from fastapi import APIRouter, Depends, Header, Request
from fastapi.responses import HTMLResponse, JSONResponse, Response

from ..explanations.evidence import Explanation
from ..pages.explanation_page import render_fragment
from ..pages.rendering import render
from ..readers.formats import DOCUMENT_EXTENSIONS
from .admission import JsonRoute, read_body, require_key
from .bodies import DEFAULT_QUOTATIONS, ClientBody, EmbedBody, ExplainBody, PredictBody
from .service import Classification, Service
from .settings import MAX_TEXTS_PER_REQUEST

_json_routes = APIRouter(dependencies=[Depends(require_key)], route_class=JsonRoute)
_keyed_routes = APIRouter(dependencies=[Depends(require_key)])
_open_routes = APIRouter()
ROUTERS = (_json_routes, _keyed_routes, _open_routes)

# Monitors often ask with HEAD, which FastAPI does not add to a GET route.
_GET_AND_HEAD = ["GET", "HEAD"]


async def _service_of(request: Request) -> Service:
    return request.app.state.service


CurrentService = Annotated[Service, Depends(_service_of)]
AcceptHeader = Annotated[str | None, Header()]


@_json_routes.post("/predict")
async def predict(body: PredictBody, service: CurrentService) -> Response:
    """Returns a text's labels and scores, the best first. A batch gets one such list for each text."""
    classification = await service.classify(body.texts(), body.truncate)
    rankings = service.rank_labels(classification.logits, "none" if body.raw_scores else None)
    return JSONResponse(rankings if body.is_batch else rankings[0], headers=_truncation_header(classification))


@_json_routes.post("/")
async def predict_for_client(body: ClientBody, service: CurrentService) -> Response:
    """Returns a list of labels and scores for each text, as huggingface_hub's InferenceClient expects."""
    classification = await service.classify(body.texts(), body.truncate)
    rankings = service.rank_labels(classification.logits, body.function_to_apply)
    return JSONResponse([ranking[: body.top_k] for ranking in rankings], headers=_truncation_header(classification))


@_json_routes.post("/embed")
async def embed(body: EmbedBody, service: CurrentService) -> Response:
    """Returns a vector for each text."""
    vectors = await service.embed(body.texts(), body.normalize)
    return JSONResponse(vectors.tolist())


@_json_routes.post("/explain")
async def explain(body: ExplainBody, service: CurrentService, accept: AcceptHeader = None) -> Response:
    """Returns the scores of a text's sentences or words, and its best quotations."""
    explanations = await service.explain(body.texts(), body.label, body.spans)
    return _explanation_response(explanations, accept, body.evidence, is_batch=body.is_batch)


@_keyed_routes.post("/document")
async def explain_document(
    content: Annotated[bytes, Depends(read_body)], service: CurrentService, name: str = "", accept: AcceptHeader = None
) -> Response:
    """Explains the document whose bytes are the body. The extension of `name` says what kind of file it is."""
    explanation = await service.explain_document(name, content)
    return _explanation_response([explanation], accept, DEFAULT_QUOTATIONS, is_batch=False)


@_keyed_routes.api_route("/info", methods=_GET_AND_HEAD)
async def info(service: CurrentService) -> Response:
    """Returns the model's labels and the server's limits."""
    return JSONResponse(
        {
            "model_type": service.config.model_type,
            "problem_type": service.task.problem_type.value,
            "labels": service.task.labels,
            "thresholds": getattr(service.config, "label_thresholds", None),
            "pairs": service.task.pairs,
            "fast": service.settings.fast,
            "max_input_length": service.token_limit,
            "max_client_batch_size": MAX_TEXTS_PER_REQUEST,
            "max_body_bytes": service.settings.max_body_bytes,
            "max_queue": service.settings.max_queue,
            "version": version("graphpool"),
        }
    )


@_open_routes.api_route("/health", methods=_GET_AND_HEAD)
async def health() -> Response:
    """Answers at once, even while the model works."""
    return JSONResponse({"status": "ok"})


@_open_routes.api_route("/metrics", methods=_GET_AND_HEAD)
async def metrics(request: Request) -> Response:
    """Returns the metrics in Prometheus' text format."""
    content = prometheus.generate_latest(request.app.state.metrics.registry)
    return Response(content, media_type=prometheus.CONTENT_TYPE_LATEST)


@_open_routes.api_route("/", methods=_GET_AND_HEAD)
async def page(service: CurrentService) -> Response:
    """Returns the page on which one pastes a text or drops a document."""
    content = render(
        "try.html",
        nonce=secrets.token_urlsafe(),
        pairs=service.task.pairs,
        needs_key=bool(service.settings.api_key),
        extensions=sorted(DOCUMENT_EXTENSIONS),
    )
    return HTMLResponse(content)


def _truncation_header(classification: Classification) -> dict[str, str]:
    return {"X-Truncated-Texts": str(classification.truncated_texts)}


def _explanation_response(
    explanations: Sequence[Explanation], accept: str | None, quotations: int, *, is_batch: bool
) -> Response:
    """Returns the explanations as HTML if the server's own page asks, and otherwise as JSON."""
    if accept == "text/html":
        return HTMLResponse("".join(map(render_fragment, explanations)))
    records = [
        {**explanation.to_dict(), "evidence": explanation.quotations(quotations)} for explanation in explanations
    ]
    return JSONResponse(records if is_batch else records[0])
