"""Queues in front of the model, which join waiting requests into one batch."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import torch

from ..predictor import Predictor
from .errors import OverloadedError
from .interruption import InterruptibleCall

Input = TypeVar("Input")
Result = TypeVar("Result")
# A call of the model, which gives one result for each input. Requests share a batch only if their actions are equal.
Action = Callable[[Predictor, list[Input]], Iterable[Result]]

# Costs are counted in characters to predict for.
_MAX_BATCH_COST = 64_000
# After a batch, a lane waits for its clients to ask again: at most this share of the batch's time, and these seconds.
_MAX_PAUSE_SHARE = 0.25
_MAX_PAUSE_SECONDS = 0.05
_POLL_SECONDS = 0.001


@dataclass(frozen=True, eq=False)
class _QueuedRequest:
    """The work that one request asks for, and the future that gets its results."""

    action: Action[Any, Any]
    inputs: list[Any]
    cost: int
    results: asyncio.Future[list[Any]]


class Lane:
    """A queue, and one thread that runs the model. Whatever arrives while the thread works goes into its next batch.

    A request that is cancelled leaves the queue. A batch is interrupted once all its requests are cancelled.

    Args:
        predictor: The model to run.
        max_waiting: With so many requests in the queue, the next one is refused.
        on_batch: Gets the number of inputs in each batch.
    """

    def __init__(self, predictor: Predictor, max_waiting: int, on_batch: Callable[[int], None]) -> None:
        self._predictor = predictor.for_another_thread()
        self._max_waiting = max_waiting
        self._on_batch = on_batch
        self._thread = ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(torch.get_num_threads(),))
        self._worker: asyncio.Task[None] | None = None
        self._waiting: deque[_QueuedRequest] = deque()

    def count_waiting(self) -> int:
        """Returns the number of requests in the queue, without those that the model is working on."""
        return len(self._waiting)

    async def run(self, action: Action[Input, Result], inputs: list[Input], cost: int) -> list[Result]:
        """Waits for its turn, and returns the action's result for each input. Refuses if the queue is full."""
        if len(self._waiting) >= self._max_waiting:
            raise OverloadedError("The queue is full. Try again shortly.")
        request = _QueuedRequest(action, inputs, cost, asyncio.get_running_loop().create_future())
        self._waiting.append(request)
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._empty_queue())
        try:
            return await request.results
        except asyncio.CancelledError:
            if request in self._waiting:
                self._waiting.remove(request)
            raise

    async def _empty_queue(self) -> None:
        while self._waiting:
            batch = self._take_batch()
            self._on_batch(sum(len(request.inputs) for request in batch))
            started = time.perf_counter()
            await self._answer(batch)
            if self._waiting:
                await self._wait_for_clients(len(batch), time.perf_counter() - started)

    def _take_batch(self) -> list[_QueuedRequest]:
        """Takes the oldest request from the queue, and as many of those behind it as can share its batch."""
        first = self._waiting.popleft()
        batch = [first]
        cost = first.cost
        while self._waiting:
            following = self._waiting[0]
            if following.action != first.action or cost + following.cost > _MAX_BATCH_COST:
                break
            batch.append(self._waiting.popleft())
            cost += following.cost
        return batch

    async def _wait_for_clients(self, clients: int, batch_seconds: float) -> None:
        """Gives the clients that were just answered a moment to ask again.

        Under load, they do so at once. Without a pause, they and the others would take turns in two half batches.
        """
        wanted = min(len(self._waiting) + clients, self._max_waiting // 2)
        deadline = time.perf_counter() + min(_MAX_PAUSE_SHARE * batch_seconds, _MAX_PAUSE_SECONDS)
        while len(self._waiting) < wanted and time.perf_counter() < deadline:
            await asyncio.sleep(_POLL_SECONDS)

    async def _answer(self, batch: list[_QueuedRequest]) -> None:
        """Runs the batch, and gives each request its results or its error. A cancelled request gets neither."""
        batch = [request for request in batch if not request.results.cancelled()]
        if not batch:
            return
        try:
            results = await self._compute(batch)
        except Exception as error:
            if len(batch) > 1:
                # One request's bad text must not fail the others.
                for request in batch:
                    await self._answer([request])
            elif not batch[0].results.done():
                batch[0].results.set_exception(error)
            return
        start = 0
        for request in batch:
            end = start + len(request.inputs)
            if not request.results.done():
                request.results.set_result(results[start:end])
            start = end

    async def _compute(self, batch: list[_QueuedRequest]) -> list[Any]:
        """Returns the results for all the inputs of the batch, which the lane's thread computes."""
        inputs = [item for request in batch for item in request.inputs]
        call = InterruptibleCall(partial(batch[0].action, self._predictor, inputs))

        def interrupt_if_unwanted(_results: object) -> None:
            if all(request.results.cancelled() for request in batch):
                call.interrupt()

        for request in batch:
            request.results.add_done_callback(interrupt_if_unwanted)
        try:
            return list(await asyncio.wrap_future(self._thread.submit(call.run)))
        except asyncio.CancelledError:
            # The server is stopping, and its process cannot end before the thread does.
            call.interrupt()
            raise
