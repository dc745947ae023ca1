"""Lets a run start from a trained graph model, which the caller names in place of an encoder."""

import logging

import torch
from transformers import AutoModelForSequenceClassification, PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

from ..configuration.errors import reject_unknown
from ..data.labelled_data import LabelledData
from ..families import family_of
from ..modeling.encoders import check_backbone, quiet_loading, unmapped
from ..modeling.tokenization import with_length_limit
from ..readers.table import listing
from ..runtime.messages import FEW_LABELS
from ..settings.run_settings import Settings
from ..task import Task, trained_columns
from .location import Location
from .pretrained import explaining_load_errors, load_config, stock_tokenizer

logger = logging.getLogger(__name__)


def earlier_config(location: Location) -> PreTrainedConfig | None:
    """Returns the config of a checkpoint if that is a graph model, and None if it is an encoder."""
    config = load_config(location)
    return config if family_of(config).has_graph else None


def encoder_config(location: Location) -> PreTrainedConfig:
    """Returns the config of the encoder that a checkpoint is, or that it holds."""
    config = load_config(location)
    if family_of(config).has_graph:
        return config.text_config
    check_backbone(config)
    return config


def encoder_tokenizer(location: Location) -> PreTrainedTokenizerBase:
    """Returns the tokenizer of that encoder, with the encoder's own limit on the length."""
    config = encoder_config(location)
    with explaining_load_errors(location):
        return with_length_limit(stock_tokenizer(location), config)


def warn_of_lost_labels(encoder: Location, data: LabelledData) -> None:
    """Names the labels of the trained model `encoder` that no training row has, as the new model loses them."""
    labels = data.task.labels
    earlier_labels = _trained_labels(encoder)
    if not earlier_labels:
        return
    counts = data.task.problem_type.label_counts(data.references("train"), len(labels))
    kept = {label for label, count in zip(labels, counts, strict=True) if count}
    lost = [label for label in earlier_labels if label not in kept]
    if lost:
        logger.warning(
            f"The new model will lose {len(lost):,} of the {len(earlier_labels):,} labels of {encoder}, as no "
            f"training row has them: {listing(lost, most=FEW_LABELS)}. A model does not hold its training texts, "
            "so to keep these labels, train on the old rows together with the new ones."
        )


def _trained_labels(location: Location) -> tuple[str, ...]:
    """Returns the labels of a checkpoint. An encoder has none, even one pretrained as a classifier."""
    config = load_config(location)
    if not family_of(config).has_graph and not trained_columns(config):
        return ()
    labels = Task.of(config).labels
    # transformers makes up such names for a config that has no labels.
    if labels == tuple(f"LABEL_{output}" for output in range(len(labels))):
        return ()
    return labels


def load_earlier(settings: Settings, config: PreTrainedConfig) -> tuple[PreTrainedModel, bool]:
    """Returns the graph model that the settings name as their encoder, and whether it has a trained classifier."""
    reject_unknown(settings.encoder_config, config.text_config.to_dict(), type(config.text_config).__name__)
    config.text_config.update(settings.encoder_config)
    with quiet_loading():
        model, report = AutoModelForSequenceClassification.from_pretrained(
            settings.encoder,
            config=config,
            revision=settings.revision,
            trust_remote_code=False,
            output_loading_info=True,
            dtype=torch.float32,
            attn_implementation=settings.attn_implementation,
            **unmapped(settings.encoder),
        )
    return model, "classifier.weight" not in report["missing_keys"]


@torch.no_grad()
def take_over_head(model: PreTrainedModel, earlier: PreTrainedModel, has_classifier: bool, settings: Settings) -> None:
    """Copies the earlier graph if it has the same shape, and the classifier's rows for the labels that stay."""
    keeping = f"Keeping the encoder of {settings.encoder}."
    if not settings.continues_checkpoints:
        logger.warning(f"{keeping} {settings.title} is fitted afresh, on these texts alone.")
        if getattr(earlier.config, "has_tuned_encoder", False):
            model.config.has_tuned_encoder = True
            logger.warning(
                "That encoder was tuned on labelled texts. If any of those are among these, the reported scores are "
                "too high and promises do not hold. In that case, name the original encoder."
            )
        return
    if not _have_same_graph_shape(model, earlier):
        logger.warning(f"{keeping} The graph has another shape, so it is fitted afresh, on these texts alone.")
        return
    model.model.pre_classifier.load_state_dict(earlier.model.pre_classifier.state_dict())

    task = Task.of(model.config)
    earlier_task = Task.of(earlier.config)
    kept_labels = []
    if has_classifier and earlier_task.problem_type == task.problem_type:
        kept_labels = [label for label in task.labels if label in earlier_task.labels]
    for label in kept_labels:
        for new, old in zip(model.classifier.parameters(), earlier.classifier.parameters(), strict=True):
            new[task.labels.index(label)] = old[earlier_task.labels.index(label)]
    logger.info(
        f"Going on from the encoder and the graph of {settings.encoder}, "
        f"and its classifier for {len(kept_labels)} label(s)."
    )


def _have_same_graph_shape(model: PreTrainedModel, earlier: PreTrainedModel) -> bool:
    def weight_shapes(one: PreTrainedModel) -> dict[str, torch.Size]:
        return {name: weight.shape for name, weight in one.model.pre_classifier.state_dict().items()}

    return (
        family_of(model.config) is family_of(earlier.config)
        and weight_shapes(model) == weight_shapes(earlier)
        and model.classifier.in_features == earlier.classifier.in_features
    )
