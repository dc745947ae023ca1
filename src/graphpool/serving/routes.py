"""The routes that programs call. Each passes its request to the service, and shapes the answer."""

from importlib.metadata import version
from typing import Annotated, Any

import prometheus_client as prometheus
from fastapi import APIRouter, Depends, Query, Request
from fastapi.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response

from ..jobs.promises import ReviewOptions
from ..pages.explanation_page import render_fragment
from .admission import JsonRoute, UploadRoute
from .answers import KEY_RESPONSES, MODEL_RESPONSES, DocumentExplanation, Explanation, Health, Info, LabelEntry
from .bodies import DEFAULT_QUOTATIONS, ClientBody, EmbedBody, ExplainBody, PredictBody
from .documents import Upload
from .review_options import REVIEW_QUERY, refuse_review_options, review_of_json_request, review_of_upload
from .service import Answers, Classified, Explained, Service
from .settings import MAX_TEXTS_PER_REQUEST

_json_routes = APIRouter(route_class=JsonRoute, responses=MODEL_RESPONSES)
_upload_routes = APIRouter(route_class=UploadRoute, responses=MODEL_RESPONSES)
_keyed_routes = APIRouter(responses=KEY_RESPONSES)
_open_routes = APIRouter()
KEYED_ROUTERS = (_json_routes, _upload_routes, _keyed_routes)
OPEN_ROUTERS = (_open_routes,)

# What OpenAPI cannot learn from the signatures of the routes.
_TAKES_REVIEW = {"parameters": REVIEW_QUERY}
_FILE_NAME = {
    "name": "name",
    "in": "query",
    "required": True,
    "description": "The file's name, whose extension says what kind of file it is.",
    "schema": {"type": "string", "examples": ["letter.txt"]},
}
_TAKES_FILE = {
    "parameters": [_FILE_NAME, *REVIEW_QUERY],
    "requestBody": {
        "required": True,
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    },
}


async def _service_of(request: Request) -> Service:
    return request.app.state.service


CurrentService = Annotated[Service, Depends(_service_of)]
JsonReview = Annotated[ReviewOptions, Depends(review_of_json_request)]
UploadReview = Annotated[ReviewOptions, Depends(review_of_upload)]


@_json_routes.post("/predict", response_model=list[LabelEntry] | list[list[LabelEntry]], openapi_extra=_TAKES_REVIEW)
async def predict(body: PredictBody, review: JsonReview, service: CurrentService) -> Response:
    """Returns a text's labels and scores, the best first. A batch gets one such list for each text."""
    answers = await service.classify(body.texts(), body.truncation(), "none" if body.raw_scores else None, review)
    rankings = [_marked_ranking(answer) for answer in answers.results]
    return JSONResponse(rankings if body.is_batch else rankings[0], headers=_truncation_header(answers))


@_json_routes.post("/", response_model=list[list[LabelEntry]], openapi_extra=_TAKES_REVIEW)
async def predict_for_client(body: ClientBody, review: JsonReview, service: CurrentService) -> Response:
    """Returns a list of labels and scores for each text, as huggingface_hub's InferenceClient expects."""
    answers = await service.classify(body.texts(), body.truncation(), body.function_to_apply, review)
    rankings = [_marked_ranking(answer)[: body.top_k] for answer in answers.results]
    return JSONResponse(rankings, headers=_truncation_header(answers))


@_json_routes.post("/embed", response_model=list[list[float]], dependencies=[Depends(refuse_review_options)])
async def embed(body: EmbedBody, service: CurrentService) -> Response:
    """Returns a vector for each text. It reads every token, so `truncate` and its direction never apply."""
    vectors = await service.embed(body.texts(), body.dimensions, body.normalize)
    return JSONResponse(vectors.tolist())


@_json_routes.post("/explain", response_model=Explanation | list[Explanation], openapi_extra=_TAKES_REVIEW)
async def explain(request: Request, body: ExplainBody, review: JsonReview, service: CurrentService) -> Response:
    """Returns the scores of a text's sentences or words, and its best quotations."""
    answers = await service.explain(body.texts(), body.truncation(), review, body.label, body.spans)
    if _wants_html(request):
        return _html_response(answers)
    records = [_explanation_record(explained, body.evidence) for explained in answers.results]
    return JSONResponse(records if body.is_batch else records[0], headers=_truncation_header(answers))


@_upload_routes.post("/document", response_model=DocumentExplanation, openapi_extra=_TAKES_FILE)
async def explain_document(
    request: Request,
    review: UploadReview,
    service: CurrentService,
    # Without a name, the reader's refusal says more than FastAPI's would.
    name: Annotated[str, Query(include_in_schema=False)] = "",
    encoding: Annotated[str | None, Query(description="The encoding of a text file, if it is misread.")] = None,
) -> Response:
    """Explains the document whose bytes are the body."""
    document = await service.read(Upload(name, await request.body(), encoding))
    answers = await service.explain_document(document, review)
    if _wants_html(request):
        return _html_response(answers)
    record = _explanation_record(answers.results[0], DEFAULT_QUOTATIONS)
    return JSONResponse({**record, "notes": document.notes}, headers=_truncation_header(answers))


# Monitors often ask with HEAD, which FastAPI does not add to a GET route.
@_keyed_routes.head("/info", include_in_schema=False)
@_keyed_routes.get("/info", response_model=Info)
async def info(service: CurrentService) -> Response:
    """Returns the model's name, checksum and labels, and the server's promises and limits."""
    review = service.settings.review
    return JSONResponse(
        {
            "name": service.settings.model_name,
            "checksum": service.checksum,
            "model_type": service.config.model_type,
            "problem_type": service.task.problem_type.value,
            "labels": service.task.labels,
            "thresholds": getattr(service.config, "label_thresholds", None),
            "pairs": service.task.pairs,
            "fast": service.settings.fast,
            "min_accuracy": _as_float(review.min_accuracy),
            "min_recall": review.recalls(),
            "max_novelty": _as_float(review.max_novelty),
            "max_input_length": service.token_limit,
            "max_client_batch_size": MAX_TEXTS_PER_REQUEST,
            "max_body_bytes": service.settings.max_body_bytes,
            "max_queue": service.settings.max_queue,
            "version": version("graphpool"),
        }
    )


@_open_routes.head("/health", include_in_schema=False)
@_open_routes.get("/health", response_model=Health)
async def health() -> Response:
    """Answers at once, even while the model works."""
    return JSONResponse({"status": "ok"})


@_open_routes.head("/metrics", include_in_schema=False)
@_open_routes.get("/metrics", response_class=PlainTextResponse)
async def metrics(request: Request) -> Response:
    """Returns the metrics in Prometheus' text format."""
    content = prometheus.generate_latest(request.app.state.metrics.registry)
    return Response(content, media_type=prometheus.CONTENT_TYPE_LATEST)


def _as_float(share: float | None) -> float | None:
    """Returns a share as Python's own float. `serve` also takes NumPy's, which JSON does not."""
    return None if share is None else float(share)


def _marked_ranking(answer: Classified) -> list[dict[str, object]]:
    """Returns a text's entries with its marks. Clients expect a list of entries, so the marks go inside those."""
    entries: list[dict[str, object]] = [{**entry, **(answer.marks or {})} for entry in answer.ranking]
    # The notice is long, and a model may have hundreds of labels.
    for entry in entries[1:]:
        entry.pop("review_notice", None)
    return entries


def _truncation_header(answers: Answers[Any]) -> dict[str, str]:
    return {"X-Truncated-Texts": str(answers.truncated)}


def _explanation_record(explained: Explained, quotations: int) -> dict[str, object]:
    explanation, marks = explained
    return {**explanation.to_dict(), **(marks or {}), "evidence": explanation.quotations(quotations)}


def _wants_html(request: Request) -> bool:
    return request.headers.get("accept") == "text/html"


def _html_response(answers: Answers[Explained]) -> Response:
    fragments = [render_fragment(explained.explanation) for explained in answers.results]
    return HTMLResponse("".join(fragments), headers=_truncation_header(answers))
