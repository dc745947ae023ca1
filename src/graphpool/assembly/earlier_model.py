"""Starting a run from a trained graph model, where an encoder is expected."""

import logging
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForSequenceClassification, PreTrainedConfig, PreTrainedModel

from ..configuration.errors import reject_unknown
from ..modeling.encoders import load_encoder_config, quiet_loading, unmapped
from ..settings.run_settings import Settings
from ..task import Task
from .pretrained import explaining_load_errors

logger = logging.getLogger(__name__)


def earlier_config(name: str) -> Any:
    """The config of a HiPool or VISPool checkpoint; None for an encoder."""
    with explaining_load_errors(name):
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
    return config if hasattr(config, "graph_hidden_size") else None


def encoder_config(name: str) -> PreTrainedConfig:
    earlier = earlier_config(name)
    with explaining_load_errors(name):
        return earlier.text_config if earlier else load_encoder_config(name, {})


def load_earlier(settings: Settings, config: Any) -> tuple[PreTrainedModel, bool]:
    """The model, and whether it has a trained classifier."""
    reject_unknown(settings.encoder_config, config.text_config.to_dict(), type(config.text_config).__name__)
    config.text_config.update(settings.encoder_config)
    loading = {
        "dtype": torch.float32,
        "attn_implementation": settings.attn_implementation,
        **unmapped(settings.encoder),
    }
    with quiet_loading():
        model, report = AutoModelForSequenceClassification.from_pretrained(
            settings.encoder, config=config, output_loading_info=True, **loading
        )
    return model, "classifier.weight" not in report["missing_keys"]


@torch.no_grad()
def take_over_head(model: PreTrainedModel, earlier: PreTrainedModel, has_classifier: bool, settings: Settings) -> None:
    """Keep the graph if it has the same shape, and the classifier's rows for the labels that stay. Say what is kept."""
    new, old = (one.model.pre_classifier.state_dict() for one in (model, earlier))
    is_alike = {key: one.shape for key, one in new.items()} == {key: one.shape for key, one in old.items()}
    fits = (
        is_alike and model.family == earlier.family and model.classifier.in_features == earlier.classifier.in_features
    )
    if settings.method == "blend" or not fits:
        what = "A blend is" if settings.method == "blend" else "The graph has another shape, so it is"
        logger.warning(f"Keeping the encoder of {settings.encoder}. {what} fitted afresh, on these texts alone.")
        return
    model.model.pre_classifier.load_state_dict(old)
    task, before = Task.of(model.config), Task.of(earlier.config)
    known = before.labels if has_classifier and before.problem_type is task.problem_type else ()
    kept = [label for label in task.labels if label in known]
    for label in kept:
        for target, source in zip(model.classifier.parameters(), earlier.classifier.parameters(), strict=True):
            target[task.labels.index(label)] = source[known.index(label)]
    logger.info(
        f"Going on from the encoder and the graph of {settings.encoder}, and its classifier for {len(kept)} label(s)."
    )
