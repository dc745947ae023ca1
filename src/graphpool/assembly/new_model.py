"""Building the model that a run trains."""

import logging
from typing import Any

import torch
from transformers import AutoModelForSequenceClassification, PreTrainedModel, PreTrainedTokenizerBase, set_seed

from ..configuration.errors import GraphpoolError
from ..data.labelled_data import LabelledData
from ..families import encoder_of
from ..modeling.classification import forget_labels
from ..modeling.encoders import load_encoder, load_encoder_config, quiet_loading, unmapped
from ..modeling.modeling_hipool import HiPoolForSequenceClassification, HiPoolModel
from ..modeling.modeling_vispool import VISPoolForSequenceClassification, VISPoolModel
from ..modeling.tokenization import enclosing_token_ids, load_stock_tokenizer, load_tokenizer
from ..runtime.messages import option
from ..settings.run_settings import Settings
from .earlier_model import earlier_config, load_earlier, take_over_head
from .lora import add_lora
from .prefix import with_prefix
from .pretrained import explaining_load_errors

logger = logging.getLogger(__name__)

CLASSIFIERS: dict[str, Any] = {"hipool": HiPoolForSequenceClassification, "vispool": VISPoolForSequenceClassification}


def build_model_and_tokenizer(
    settings: Settings, data: LabelledData
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    """The pretrained encoder under a new head, which follows from the seed."""
    names = data.task.labels or ("score",)
    outputs = {
        "id2label": dict(enumerate(names)),
        "label2id": {name: index for index, name in enumerate(names)},
        "problem_type": data.task.problem_type.value,
    }
    set_seed(settings.seed)
    with explaining_load_errors(settings.encoder):
        if earlier := earlier_config(settings.encoder):
            model = _build_on_earlier(settings, earlier, outputs)
        elif settings.model == "plain":
            model = _build_plain(settings, outputs)
        else:
            model = CLASSIFIERS[settings.model].from_encoder_pretrained(
                settings.encoder,
                attn_implementation=settings.attn_implementation,
                text_config=settings.encoder_config,
                **outputs,
                **_graph_options(settings),
            )
    model.config.data_columns = data.columns.as_record()
    for parameter in encoder_parameters(model):
        parameter.requires_grad_(parameter.requires_grad and not settings.freeze_encoder)
    if settings.lora:
        add_lora(model, settings.lora_rank)
    tokenizer = build_tokenizer(settings, model)
    if getattr(model.config, "pad_token_id", 0) is None:
        # A decoder's own head finds the last token by it.
        model.config.pad_token_id = tokenizer.pad_token_id
    return model, tokenizer


def _build_on_earlier(settings: Settings, config: Any, outputs: dict[str, Any]) -> PreTrainedModel:
    if settings.model == "plain":
        raise GraphpoolError(f"{settings.encoder} is a graph model. Pass {option('model', config.model_type)}.")
    (earlier, has_classifier), kind = load_earlier(settings, config), CLASSIFIERS[settings.model]
    encoder = encoder_of(earlier)
    config = kind.config_for(settings.encoder, encoder.config, {}, **outputs, **_graph_options(settings))
    model = kind._from_config(config, encoder=encoder).eval()
    take_over_head(model, earlier, has_classifier, settings)
    return model


def build_base_model(settings: Settings) -> PreTrainedModel:
    """The encoder and a new graph, without a classifier."""
    set_seed(settings.seed)
    with explaining_load_errors(settings.encoder):
        kind = HiPoolModel if settings.model == "hipool" else VISPoolModel
        return kind.from_encoder_pretrained(
            settings.encoder, text_config=settings.encoder_config, **_graph_options(settings)
        )


def _graph_options(settings: Settings) -> dict[str, Any]:
    if not (settings.prefix and settings.model == "hipool"):
        return settings.graph
    prefix, suffix = enclosing_token_ids(with_prefix(load_stock_tokenizer(settings.encoder), settings.prefix))
    return {"chunk_prefix_ids": prefix, "chunk_suffix_ids": suffix} | settings.graph


def _build_plain(settings: Settings, outputs: dict[str, Any]) -> PreTrainedModel:
    config = load_encoder_config(settings.encoder, settings.encoder_config)
    config.update(outputs)
    forget_labels(config)
    loading = {"dtype": torch.float32, "attn_implementation": settings.attn_implementation}
    # Refuses a checkpoint that lacks part of the encoder; below, missing weights are expected.
    load_encoder(settings.encoder, config, **loading)
    with quiet_loading():
        return AutoModelForSequenceClassification.from_pretrained(
            settings.encoder, config=config, ignore_mismatched_sizes=True, **loading, **unmapped(settings.encoder)
        )


def encoder_parameters(model: PreTrainedModel) -> list[torch.nn.Parameter]:
    """The parameters that `learning_rate` and freezing apply to. All others are the head."""
    return list(encoder_of(model).parameters())


def build_tokenizer(settings: Settings, model: PreTrainedModel) -> PreTrainedTokenizerBase:
    with explaining_load_errors(settings.encoder):
        tokenizer = load_tokenizer(settings.encoder, model.config)
    if settings.prefix:
        tokenizer = with_prefix(tokenizer, settings.prefix)
    if settings.max_length is not None:
        least = tokenizer.num_special_tokens_to_add(pair=True) + 2
        if not least <= settings.max_length <= tokenizer.model_max_length:
            raise GraphpoolError(
                f"max_length must be between {least} and {tokenizer.model_max_length} for this encoder, not "
                f"{settings.max_length}. For longer texts, pass {option('model', 'hipool')}."
            )
        tokenizer.model_max_length = settings.max_length
    return tokenizer
