"""The gradient steps that tune the encoder. Several processes each take a share of every batch."""

import logging
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from transformers import PreTrainedModel

from ..encoding.batching import shuffled_batches
from ..encoding.features import Features, length_of
from ..runtime.processes import on_main, process_count, process_index, sum_over_processes
from ..runtime.progress import progress_bar
from ..settings.tuned_settings import TunedSettings
from ..task import Task
from .head import HEADS
from .layers import TunedLayers
from .lesson import Lesson
from .plan import Plan
from .progress_file import read_progress, write_progress
from .reader import NodeReader

logger = logging.getLogger(__name__)

_HEAD_LEARNING_RATE = 1e-3
_WARM_UP_SHARE = 0.1
_LARGEST_GRADIENT = 1.0
# The names in a progress file.
_STEP = "step"
_OPTIMIZER = "optimizer"


class Tuner:
    """Tunes a model's encoder in place, one round at a time.

    Args:
        model: The untrained model on the encoder.
        runner: What runs the encoder's lower layers.
        plan: How much to tune.
        settings: The run's settings.
        class_weights: Any weights [outputs] of the labels in the loss.

    Attributes:
        layers: The part of the encoder that changes.
    """

    def __init__(
        self,
        model: PreTrainedModel,
        runner: nn.Module,
        plan: Plan,
        settings: TunedSettings,
        class_weights: Tensor | None,
    ) -> None:
        self._model = model
        self._plan = plan
        self._settings = settings
        self._class_weights = None if class_weights is None else class_weights.to(model.device)
        # Everything stays in evaluation mode, as dropout slows a CPU down and gained nothing in trials.
        self.layers = TunedLayers(model.eval(), runner, plan.layers)
        self._reader = NodeReader(self.layers.model, plan.most_chunks)

    @torch.enable_grad()
    def time_step(self, texts: Sequence[Features]) -> float:
        """Returns the seconds that the tuned layers take for the gradients of some texts. Nothing learns."""
        # The first time also runs the lower layers.
        for _ in range(2):
            started = time.perf_counter()
            for _, nodes, _ in self._reader.passes(texts):
                nodes.sum().backward()
                # This waits for a GPU.
                float(nodes.detach().sum())
        self._model.zero_grad()
        return time.perf_counter() - started

    def tune(self, lesson: Lesson, features: Callable[[int], Features], seed: int, path: Path | None) -> None:
        """Tunes the pretrained weights on a lesson, whose examples have these `features`.

        Progress is kept in the file `path`, if there is one, and a round that has such a file goes on from it.
        """
        self.layers.restore()
        torch.manual_seed(seed)
        head = HEADS[self._settings.tuning_head](lesson.start, self._model).to(self._model.device).eval()
        learner = _Learner(self.layers.parameters, head, self._plan.learning_rate)
        batches = self._batches(lesson, features, seed)
        done = 0
        saved = on_main(lambda: read_progress(path)) if path else None
        if saved is not None:
            done = learner.load(saved)
            logger.info(f"Resuming after step {done:,} of {len(batches):,}.")

        last_saved = time.monotonic()
        with progress_bar("Tuning the encoder", len(batches), "steps", initial=done) as bar:
            for step in range(done, len(batches)):
                random = np.random.default_rng([seed, step])
                texts = [self._reader.shortened(features(example), random) for example in batches[step]]
                self._add_gradients(head, lesson, batches[step], texts)
                learner.step(_rate_factor(step, len(batches)))
                bar.update()
                is_due = time.monotonic() - last_saved >= self._settings.checkpoint_seconds
                if path and process_index() == 0 and (is_due or step + 1 == len(batches)):
                    write_progress(path, learner.state(step + 1))
                    last_saved = time.monotonic()

    def _batches(self, lesson: Lesson, features: Callable[[int], Features], seed: int) -> list[NDArray[np.int64]]:
        """Returns the examples of each step. Texts of similar length share a batch, which saves padding."""
        count = len(lesson.targets)
        steps = self._plan.steps(count)
        lengths = np.array([length_of(features(example)) for example in range(count)])
        random = np.random.default_rng(seed)
        batches: list[NDArray[np.int64]] = []
        while len(batches) < steps:
            batches += shuffled_batches(lengths, self._plan.batch_size, random)
        return batches[:steps]

    @torch.enable_grad()
    def _add_gradients(self, head: nn.Module, lesson: Lesson, batch: NDArray[np.int64], texts: list[Features]) -> None:
        """Adds the gradients of this process's share of a batch's mean loss."""
        own = slice(process_index(), None, process_count())
        problem_type = Task.of(self._model.config).problem_type
        device = self._model.device
        for positions, nodes, sizes in self._reader.passes(texts[own]):
            examples = batch[own][positions]
            loss = problem_type.total_loss(
                head(nodes, sizes),
                lesson.targets[examples].to(device),
                self._class_weights,
                row_weights=lesson.weights[examples].to(device),
            )
            (loss / len(batch)).backward()


class _Learner:
    """Holds the weights that learn, and their optimiser."""

    def __init__(self, encoder_weights: dict[str, nn.Parameter], head: nn.Module, learning_rate: float) -> None:
        self._weights = encoder_weights | dict(head.named_parameters(prefix="head"))
        self._rates = (learning_rate, _HEAD_LEARNING_RATE)
        groups = [{"params": list(encoder_weights.values())}, {"params": list(head.parameters())}]
        self._optimizer = torch.optim.Adam(groups, fused=True)

    @torch.no_grad()
    def step(self, rate_factor: float) -> None:
        """Takes one step along the gradients of all the processes, and clears them."""
        for weight in self._weights.values():
            if weight.grad is None:
                weight.grad = torch.zeros_like(weight)
            sum_over_processes(weight.grad)
        for group, rate in zip(self._optimizer.param_groups, self._rates, strict=True):
            group["lr"] = rate * rate_factor
        # One step with gradients that are not finite would ruin the weights.
        if nn.utils.clip_grad_norm_(self._weights.values(), _LARGEST_GRADIENT).isfinite():
            self._optimizer.step()
        self._optimizer.zero_grad()

    def state(self, step: int) -> dict[str, Tensor]:
        """Returns all that is needed to go on after a step."""
        state: dict[str, Tensor] = {_STEP: torch.tensor(step), **self._weights}
        for number, moments in self._optimizer.state_dict()["state"].items():
            state |= {f"{_OPTIMIZER}.{number}.{name}": value for name, value in moments.items()}
        return state

    @torch.no_grad()
    def load(self, state: dict[str, Tensor]) -> int:
        """Takes what `state` gave, and returns its step."""
        for name, weight in self._weights.items():
            weight.copy_(state[name])
        moments: dict[int, dict[str, Tensor]] = {}
        for key, value in state.items():
            if key.startswith(f"{_OPTIMIZER}."):
                _, number, name = key.split(".")
                moments.setdefault(int(number), {})[name] = value
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": moments})
        return int(state[_STEP])


def _rate_factor(step: int, steps: int) -> float:
    """Returns the share of the learning rate at a step. It rises at first, and then falls to zero."""
    return min((step + 1) / (_WARM_UP_SHARE * steps), 1 - step / steps)
