"""Says how long a tuned blend will take, from the time of a few texts."""

import logging
import time

import numpy as np

from ..blending.blend_run import BlendRun
from ..encoding.features import length_of
from ..runtime.processes import process_count
from .plan import Plan
from .tuner import Tuner

logger = logging.getLogger(__name__)

_TEXTS_TO_TIME = 16
# Of a longer document, only the start is timed.
_TOKENS_TO_TIME = 600
# The head, the optimiser and the fitting of the terms add about this share.
_OTHER_WORK = 0.3


def announce(run: BlendRun, plan: Plan, tuner: Tuner) -> None:
    """Logs the plan and the time that it is expected to take."""
    minutes = expected_seconds(run, plan, tuner) / 60
    duration = "under a minute" if minutes < 1 else f"about {minutes:,.0f} minute(s)"
    if minutes > 120:
        duration = f"about {minutes / 60:,.1f} hours"
    depth = run.encoder.model.config.text_config.num_hidden_layers
    logger.info(
        f"Tuning {tuner.layers.count} of the encoder's {depth} layers, in {len(plan.learnt_rows)} round(s). "
        f"The run should take {duration}."
    )


def expected_seconds(run: BlendRun, plan: Plan, tuner: Tuner) -> float:
    """Returns the time of the whole run, if the cache holds none of its texts."""
    train = run.features["train"]
    rows = np.random.default_rng(0).permutation(len(train))[:_TEXTS_TO_TIME]
    timed = [{name: values[:_TOKENS_TO_TIME] for name, values in train[row].items()} for row in rows]
    timed_tokens = max(sum(map(length_of, timed)), 1)
    assert run.encoder.frozen is not None
    step_seconds = tuner.time_step(timed) / timed_tokens
    started = time.perf_counter()
    run.encoder.frozen.read_without_storing(timed)
    encoding_seconds = (time.perf_counter() - started) / timed_tokens

    texts_seen = 0
    for learnt in plan.learnt_rows:
        examples = int(learnt.sum())
        texts_seen += plan.steps(examples) * min(plan.batch_size, examples)
    # The frozen encoder reads the texts, and so does each tuned one.
    passes = 1 + len(plan.learnt_rows)
    unlabelled = 0 if run.unlabelled is None else len(run.unlabelled)
    encoded_tokens = passes * (len(train) + unlabelled) * train.lengths.mean()
    encoded_tokens += sum(run.features[split].lengths.sum() for split in run.data.evaluation_splits)
    # The lower layers run once on each text that is tuned on.
    encoded_tokens += min(texts_seen, len(train)) * plan.tokens_per_text

    seconds = encoded_tokens * encoding_seconds + texts_seen * plan.tokens_per_text * step_seconds
    return float(seconds * (1 + _OTHER_WORK) / process_count())
