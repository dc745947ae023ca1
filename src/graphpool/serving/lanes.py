"""Queues in front of the model, which join waiting requests into one batch."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import torch

from ..predictor import Predictor

# One result for each input.
Action = Callable[[Predictor, list[Any]], Iterable[Any]]
_BATCH_COST = 64_000
# The longest pause for clients that were just answered: a share of their batch's time, and in seconds.
_PAUSE_SHARE, _LONGEST_PAUSE = 0.25, 0.05


class OverloadedError(Exception):
    pass


class _Job(NamedTuple):
    action: Action
    inputs: list[Any]
    cost: int  # in characters to predict for
    answer: "asyncio.Future[Any]"


class Lane:
    """One thread that runs the model. Whatever arrives while it works goes into its next batch."""

    def __init__(self, predictor: Predictor, most_waiting: int, on_batch: Callable[[int], None]) -> None:
        self._predictor, self._most_waiting, self._on_batch = predictor.for_another_thread(), most_waiting, on_batch
        self._thread = ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(torch.get_num_threads(),))
        self._worker: asyncio.Task[None] | None = None
        self.waiting: deque[_Job] = deque()

    async def run(self, action: Action, inputs: list[Any], cost: int) -> Sequence[Any]:
        if len(self.waiting) >= self._most_waiting:
            raise OverloadedError
        self.waiting.append(job := _Job(action, inputs, cost, asyncio.get_running_loop().create_future()))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await job.answer

    async def _work(self) -> None:
        while self.waiting:
            batch = [self.waiting.popleft()]
            cost = batch[0].cost
            while (
                self.waiting
                and self.waiting[0].action == batch[0].action
                and cost + self.waiting[0].cost <= _BATCH_COST
            ):
                batch.append(self.waiting.popleft())
                cost += batch[-1].cost
            self._on_batch(sum(len(job.inputs) for job in batch))
            started = time.perf_counter()
            await self._answer(batch)
            if self.waiting:
                await self._let_return(len(batch), time.perf_counter() - started)

    async def _let_return(self, clients: int, batch_seconds: float) -> None:
        """Under load, clients ask again at once. Without a pause, they would take turns in two half batches."""
        wanted = min(len(self.waiting) + clients, self._most_waiting // 2)
        deadline = time.perf_counter() + min(_PAUSE_SHARE * batch_seconds, _LONGEST_PAUSE)
        while len(self.waiting) < wanted and time.perf_counter() < deadline:
            await asyncio.sleep(0.001)

    async def _answer(self, batch: list[_Job]) -> None:
        inputs = [one for job in batch for one in job.inputs]
        try:
            results = list(await asyncio.wrap_future(self._thread.submit(batch[0].action, self._predictor, inputs)))
        except Exception as error:
            if len(batch) > 1:
                # One request's bad text must not fail the others.
                for job in batch:
                    await self._answer([job])
            elif not batch[0].answer.done():
                batch[0].answer.set_exception(error)
            return
        for job in batch:
            own, results = results[: len(job.inputs)], results[len(job.inputs) :]
            if not job.answer.done():
                job.answer.set_result(own)
