"""Puts the routes, the model and the handling of errors together as one FastAPI application."""

from importlib.metadata import version

from fastapi import Depends, FastAPI

from ..predictor import Predictor
from . import page_routes, routes
from .admission import require_key
from .errors import EXCEPTION_HANDLERS, UnexpectedErrorMiddleware
from .metrics import Metrics, MetricsMiddleware
from .service import Service
from .settings import ServerSettings


def create_app(predictor: Predictor, settings: ServerSettings) -> FastAPI:
    """Returns an application that answers with the predictor."""
    app = FastAPI(
        title="graphpool",
        summary="Classifies, explains and embeds texts with one trained model.",
        version=version("graphpool"),
        # An address that is relative to /openapi.json also holds behind a proxy that adds a prefix.
        servers=[{"url": "."}],
        generate_unique_id_function=lambda route: route.name,
        # FastAPI's own pages load scripts from the network.
        docs_url=None,
        redoc_url=None,
        exception_handlers=EXCEPTION_HANDLERS,
        # Newer versions tell OpenTelemetry of errors, which may quote a user's text. Older ones ignore this.
        telemetry={"logs": False, "operation_spans": False},
    )
    metrics = Metrics()
    service = Service(predictor, settings, on_batch=metrics.batch_texts.observe)
    for name, lane in service.lanes.items():
        metrics.waiting_requests.labels(name).set_function(lane.count_waiting)

    app.state.settings = settings
    app.state.metrics = metrics
    app.state.service = service
    # Without a key, OpenAPI must not say that a route needs one.
    key_check = [Depends(require_key)] if settings.api_key else []
    for router in (*routes.KEYED_ROUTERS, *page_routes.KEYED_ROUTERS):
        app.include_router(router, dependencies=key_check)
    for router in (*routes.OPEN_ROUTERS, *page_routes.OPEN_ROUTERS):
        app.include_router(router)
    app.add_middleware(UnexpectedErrorMiddleware)
    # The middleware that is added last is outermost, so failures are counted too.
    app.add_middleware(MetricsMiddleware, metrics=metrics)
    return app
