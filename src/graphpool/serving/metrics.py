"""The figures that the server keeps for Prometheus."""

import time

import prometheus_client as prometheus
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class Metrics:
    """The metrics of one server, in a registry of their own so that several servers can share a process."""

    def __init__(self) -> None:
        registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        self.registry = registry
        self.requests = prometheus.Counter("graphpool_requests", "Requests.", ["path", "status"], registry=registry)
        self.request_seconds = prometheus.Histogram(
            "graphpool_request_seconds", "Time to answer.", ["path"], registry=registry
        )
        self.batch_texts = prometheus.Summary("graphpool_batch_texts", "Texts in a batch.", registry=registry)
        self.waiting_requests = prometheus.Gauge(
            "graphpool_waiting_requests", "Requests in a queue.", ["lane"], registry=registry
        )


class MetricsMiddleware:
    """Counts and times the requests that reach a route. Unknown paths are left out, as each would add a series."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()

        async def count_and_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._count(scope, message["status"], time.perf_counter() - started)
            await send(message)

        await self._app(scope, receive, count_and_send)

    def _count(self, scope: Scope, status: int, seconds: float) -> None:
        route = scope.get("route")
        if route is not None and scope["method"] in route.methods:
            self._metrics.requests.labels(route.path, status).inc()
            self._metrics.request_seconds.labels(route.path).observe(seconds)
