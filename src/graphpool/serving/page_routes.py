"""The page on which a person pastes a text or drops a document, and the routes that only its script calls."""

import re
import secrets

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse, JSONResponse, Response

from ..configuration.errors import GraphpoolError
from ..jobs.promises import USUAL_NOVELTY, ReviewOptions
from ..pages.explanation_page import render_fragment
from ..pages.rendering import render
from ..readers.formats import DOCUMENT_EXTENSIONS
from ..readers.table import is_empty
from ..runtime.messages import option
from ..task.multi_label import label_thresholds
from .admission import JsonRoute, UploadRoute
from .bodies import InputsBody, TextOrPair
from .documents import Document, Upload
from .routes import CurrentService, JsonReview, UploadReview
from .service import Service
from .truncation import Truncation

_json_routes = APIRouter(route_class=JsonRoute, include_in_schema=False)
_upload_routes = APIRouter(route_class=UploadRoute, include_in_schema=False)
_keyed_routes = APIRouter(include_in_schema=False)
_open_routes = APIRouter()
KEYED_ROUTERS = (_json_routes, _upload_routes, _keyed_routes)
OPEN_ROUTERS = (_open_routes,)


@_open_routes.head("/", include_in_schema=False)
@_open_routes.get("/", response_class=HTMLResponse)
async def page(service: CurrentService) -> Response:
    """Returns the page for people. It needs no key, so where the server has one, it leaves the model out at first."""
    needs_key = bool(service.settings.api_key)
    content = render(
        "try.html",
        nonce=secrets.token_urlsafe(),
        pairs=service.task.pairs,
        needs_key=needs_key,
        model=None if needs_key else _model_view(service),
        extensions=sorted(DOCUMENT_EXTENSIONS),
        max_body_bytes=service.settings.max_body_bytes,
    )
    return HTMLResponse(content)


@_keyed_routes.get("/page/model")
async def describe_model(service: CurrentService) -> Response:
    """Returns the part of the page that names the model and its labels."""
    return _part_of_page(render("try_model.html", model=_model_view(service)))


@_json_routes.post("/page/text")
async def answer_text(body: InputsBody, review: JsonReview, service: CurrentService, explain: bool = False) -> Response:
    """Returns the part of the page that answers a text or a pair."""
    return await _answer(service, body.texts()[0], None, review, explain)


@_upload_routes.post("/page/document")
async def answer_document(
    request: Request, review: UploadReview, service: CurrentService, name: str = "", explain: bool = False
) -> Response:
    """Returns the part of the page that answers a document."""
    try:
        document = await service.read(Upload(name, await request.body()))
    except GraphpoolError as error:
        raise GraphpoolError(_without_advice_for_programs(str(error))) from None
    if is_empty(document.text):
        raise GraphpoolError(f"{name} has no text. Choose another document.")
    return await _answer(service, [document.text], document, review, explain)


async def _answer(
    service: Service, texts: TextOrPair, document: Document | None, review: ReviewOptions, explain: bool
) -> Response:
    """Returns the answer that /predict would give. On the fast path, the evidence comes only if `explain` is set."""
    if not review.given() and service.has_novelty:
        # A person should learn that a text fits no label, even if nobody thought of asking.
        review = ReviewOptions(max_novelty=USUAL_NOVELTY)
    evidence = None
    if service.settings.fast and not explain:
        ((prediction, marks),), truncated = await service.predict([texts], review)
    else:
        if document is None:
            ((explanation, marks),), truncated = await service.explain([texts], Truncation(), review)
        else:
            ((explanation, marks),), truncated = await service.explain_document(document, review)
        prediction = explanation.prediction
        evidence = render_fragment(explanation)

    content = render(
        "try_answer.html",
        model=_model_view(service),
        document_name=document.name if document else None,
        notes=[_without_advice_for_programs(note) for note in document.notes] if document else [],
        truncated=truncated,
        prediction=prediction,
        marks=marks,
        review=review,
        evidence=evidence,
    )
    return _part_of_page(content)


def _part_of_page(html: str) -> Response:
    """Wraps HTML in JSON, so that the script cannot mistake a proxy's own page for it."""
    return JSONResponse({"html": html})


def _model_view(service: Service) -> dict[str, object]:
    """Returns what the templates show of the model."""
    labels = service.task.labels
    thresholds = {}
    if service.task.problem_type.has_thresholds:
        thresholds = dict(zip(labels, label_thresholds(service.config), strict=True))
    return {
        "name": service.settings.model_name,
        "checksum": service.checksum,
        "labels": labels,
        "thresholds": thresholds,
        "token_limit": service.token_limit,
        "fast": service.settings.fast,
    }


def _without_advice_for_programs(message: str) -> str:
    """Returns a reader's message without the advice to name an encoding, which the page has no field for.

    "It is not text. Pass encoding=, or save it as UTF-8." becomes "It is not text. Save it as UTF-8."
    """
    sentences = []
    for sentence in re.split(r"(?<=\.) ", message):
        if option("encoding") not in sentence:
            sentences.append(sentence)
            continue
        for choice in sentence.removesuffix(".").split(", or "):
            if option("encoding") not in choice:
                sentences.append(f"{choice[:1].upper()}{choice[1:]}.")
    return " ".join(sentences)
