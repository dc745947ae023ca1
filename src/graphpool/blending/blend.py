"""Fitting a blend: encode no more than helps, fit each term out of fold, weigh the terms, and make them one model."""

from functools import partial
from pathlib import Path

import torch

from ..assembly.runs import Fit
from ..data.labelled_data import LabelledData, examples_of
from ..runtime.processes import is_main_process
from ..settings.run_settings import Settings
from .blend_run import BlendRun
from .depth import drop_needless_layers
from .folds import training_folds
from .from_names import fit_from_names
from .growing_sample import grow_sample
from .mean_sample import blend_novelty
from .teaching import taught_or_own
from .terms import fit_terms


def check_blend(data: LabelledData, settings: Settings) -> None:
    """Refuses all that `fit_blend` would refuse before it runs the encoder."""
    # Only running the encoder uses the cache.
    run = BlendRun(data, settings, cache=Path())
    features = run.features
    if run.unlabelled is not None:
        run.encoder.tokenize(examples_of(run.unlabelled), "unlabelled texts")
    if data.can_be_checked():
        training_folds(data, features["train"], settings.data_seed)


@torch.no_grad()
def fit_blend(data: LabelledData, settings: Settings, cache: Path) -> Fit | None:
    """Trains a blend. Of several processes, all encode, and only the main one gets the result."""
    run = BlendRun(data, settings, cache)
    if not data.can_be_checked():
        run.share_out(data)
        return fit_from_names(run.encoder, data, settings, run.unlabelled) if is_main_process() else None

    drop_needless_layers(run)
    sample = grow_sample(run)
    run.share_out(data, sample.rows)
    if not is_main_process():
        return None
    texts = run.training_texts(sample.rows)
    out_of_fold = run.mix(fit_terms(texts, fitted=sample.cheap_terms), run.folds)
    if not settings.use_layers:
        out_of_fold = taught_or_own(run, texts, out_of_fold, cache)
    return run.finish(out_of_fold, texts, partial(blend_novelty, texts))
