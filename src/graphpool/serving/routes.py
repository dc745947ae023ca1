"""The server's paths."""

import hmac
import logging
import secrets
import time
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Any, TypeVar

import numpy as np
import prometheus_client as prometheus
from fastapi import FastAPI, Request
from fastapi.responses import HTMLResponse, JSONResponse, Response
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect
from transformers.tokenization_utils_base import LARGE_INTEGER

from ..configuration.errors import GraphpoolError
from ..encoding.features import Featurizer
from ..explanations.evidence import Explanation
from ..pages.explanation_page import render_fragment
from ..pages.rendering import render
from ..predictor import Predictor
from ..readers.formats import DOCUMENT_EXTENSIONS
from .bodies import MOST_TEXTS, ClientBody, EmbedBody, ExplainBody, PredictBody
from .lanes import OverloadedError
from .service import Service, TooLargeError

logger = logging.getLogger(__name__)

Body = TypeVar("Body", bound=BaseModel)
Handler = Callable[[Request], Awaitable[Response]]


def _error(status: int, message: str, kind: str = "Validation", **headers: str) -> Response:
    # A message may quote half of a Unicode pair.
    return JSONResponse({"error": message.encode(errors="replace").decode(), "error_type": kind}, status, headers)


def create_app(predictor: Predictor, fast: bool, api_key: str | None, max_body_bytes: int, max_queue: int) -> FastAPI:
    # FastAPI's own pages load scripts from the network.
    app, registry = FastAPI(openapi_url=None), prometheus.CollectorRegistry()
    prometheus.ProcessCollector(registry=registry)
    requests = prometheus.Counter("graphpool_requests", "Requests.", ["path", "status"], registry=registry)
    seconds = prometheus.Histogram("graphpool_request_seconds", "Time to answer.", ["path"], registry=registry)
    batches = prometheus.Summary("graphpool_batch_texts", "Texts in a batch.", registry=registry)
    waiting = prometheus.Gauge("graphpool_waiting_requests", "Requests in a queue.", ["lane"], registry=registry)
    service = Service(predictor, fast, max_queue, batches.observe)
    for name, lane in service.lanes.items():
        waiting.labels(name).set_function(lane.waiting.__len__)

    def route(method: str, path: str, is_open: bool = False) -> Callable[[Handler], None]:
        async def answer(handler: Handler, request: Request) -> Response:
            given = request.headers.get("authorization", "").encode("latin-1")
            if api_key and not is_open and not hmac.compare_digest(given, f"Bearer {api_key}".encode()):
                return _error(401, "Send the API key as Authorization: Bearer KEY.", **{"WWW-Authenticate": "Bearer"})
            try:
                return await handler(request)
            except TooLargeError as error:
                return _error(413, str(error))
            except OverloadedError:
                return _error(429, "The queue is full. Try again shortly.", "Overloaded", **{"Retry-After": "1"})
            except (GraphpoolError, ClientDisconnect) as error:
                return _error(422, str(error))
            except Exception as error:
                # Its message could hold a text.
                logger.error(f"A request to {path} failed with {type(error).__name__}.")
                return _error(500, f"The model failed with {type(error).__name__}.", "Backend")

        def register(handler: Handler) -> None:
            async def counted(request: Request) -> Response:
                started, response = time.perf_counter(), await answer(handler, request)
                requests.labels(path, response.status_code).inc()
                seconds.labels(path).observe(time.perf_counter() - started)
                return response

            app.add_route(path, counted, [method])

        return register

    async def content_of(request: Request) -> bytes:
        content, too_large = bytearray(), f"A request holds at most {max_body_bytes:,} bytes. Send less at a time."
        if int(request.headers.get("content-length", 0)) > max_body_bytes:
            raise TooLargeError(too_large)
        async for piece in request.stream():
            content += piece
            if len(content) > max_body_bytes:
                raise TooLargeError(too_large)
        return bytes(content)

    async def parsed(kind: type[Body], request: Request) -> Body:
        try:
            return kind.model_validate_json(await content_of(request))
        except ValidationError as error:
            first = error.errors(include_input=False)[0]
            where = f"{first['loc'][0]}: " if first["loc"] else ""
            raise GraphpoolError(f'{where}{first["msg"]}. Send JSON such as {{"inputs": "A text."}}.') from None

    def shown(request: Request, explanations: list[Explanation], evidence: int, is_batch: bool = False) -> Response:
        if request.headers.get("accept") == "text/html":
            return HTMLResponse("".join(map(render_fragment, explanations)))
        records = [one.to_dict() | {"evidence": one.quotations(evidence)} for one in explanations]
        return JSONResponse(records if is_batch else records[0])

    @route("POST", "/predict")
    async def predict(request: Request) -> Response:
        body = await parsed(PredictBody, request)
        logits, cut = await service.classify(body.texts(), body.truncate)
        answers = service.ranked(logits, logits if body.raw_scores else service.task.problem_type.scores(logits))
        return JSONResponse(answers if body.is_batch else answers[0], headers={"X-Truncated-Texts": str(cut)})

    @route("POST", "/")
    async def predict_for_client(request: Request) -> Response:
        body = await parsed(ClientBody, request)
        logits, cut = await service.classify(body.texts(), body.truncate)
        top_k, function = (
            (body.parameters.top_k, body.parameters.function_to_apply) if body.parameters else (None, None)
        )
        scores = {"softmax": logits.softmax(dim=1), "sigmoid": logits.sigmoid(), "none": logits}
        answers = service.ranked(logits, scores[function] if function else service.task.problem_type.scores(logits))
        return JSONResponse([entries[:top_k] for entries in answers], headers={"X-Truncated-Texts": str(cut)})

    @route("POST", "/embed")
    async def embed(request: Request) -> Response:
        body = await parsed(EmbedBody, request)
        vectors = np.stack(await service.embed(body.texts()))
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12) if body.normalize else 1
        return JSONResponse((vectors / lengths).tolist())

    @route("POST", "/explain")
    async def explain(request: Request) -> Response:
        body = await parsed(ExplainBody, request)
        explanations = await service.explain(body.texts(), label=body.label, spans=body.spans)
        return shown(request, list(explanations), body.evidence, body.is_batch)

    @route("POST", "/document")
    async def explain_document(request: Request) -> Response:
        name, content = request.query_params.get("name", ""), await content_of(request)
        return shown(request, [await service.explain_document(name, content)], evidence=3)

    @route("GET", "/info")
    async def info(_: Request) -> Response:
        task, limit = service.task, Featurizer(predictor.tokenizer, service.config).limit
        described: dict[str, Any] = {"model_type": service.config.model_type, "problem_type": task.problem_type.value}
        described |= {"labels": task.labels, "thresholds": getattr(service.config, "label_thresholds", None)}
        described |= {"pairs": task.pairs, "fast": fast, "max_input_length": limit if limit < LARGE_INTEGER else None}
        described |= {"max_client_batch_size": MOST_TEXTS, "max_body_bytes": max_body_bytes, "max_queue": max_queue}
        return JSONResponse(described | {"version": version("graphpool")})

    @route("GET", "/health", is_open=True)
    async def health(_: Request) -> Response:
        return JSONResponse({"status": "ok"})

    @route("GET", "/metrics", is_open=True)
    async def metrics(_: Request) -> Response:
        return Response(prometheus.generate_latest(registry), media_type=prometheus.CONTENT_TYPE_LATEST)

    @route("GET", "/", is_open=True)
    async def page(_: Request) -> Response:
        values = {"pairs": service.task.pairs, "needs_key": bool(api_key), "extensions": sorted(DOCUMENT_EXTENSIONS)}
        return HTMLResponse(render("try.html", nonce=secrets.token_urlsafe(), **values))

    return app
