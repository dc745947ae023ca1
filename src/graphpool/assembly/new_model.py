"""Builds the model that a run trains, and its tokenizer."""

from typing import Any

from transformers import PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase, set_seed

from ..configuration.errors import GraphpoolError
from ..data.labelled_data import LabelledData
from ..families import GRAPH_FAMILIES, encoder_of, family_of
from ..modeling.tokenization import enclosing_token_ids, with_length_limit
from ..runtime.messages import option
from ..settings.run_settings import Settings
from .earlier_model import earlier_config, load_earlier, take_over_head
from .location import Location
from .prefix import with_prefix
from .pretrained import explaining_load_errors, stock_tokenizer


def build_model_and_tokenizer(
    settings: Settings, data: LabelledData
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    """Returns the pretrained encoder under a new head, whose weights follow from the seed, and its tokenizer."""
    # A model that predicts a number has no labels, and one output.
    output_names = data.task.labels or ("score",)
    label_fields = {
        "id2label": dict(enumerate(output_names)),
        "label2id": {name: index for index, name in enumerate(output_names)},
        "problem_type": data.task.problem_type.value,
    }
    set_seed(settings.seed)
    location = Location.of_encoder(settings)
    with explaining_load_errors(location):
        earlier = earlier_config(location)
        fields = label_fields | _graph_fields(settings)
        if earlier is None:
            model = settings.family.build_classifier(
                settings.encoder,
                location.loading_keywords(),
                settings.encoder_config,
                settings.attn_implementation,
                **fields,
            )
        else:
            model = _build_on_earlier(settings, earlier, fields)
    model.config.data_columns = data.columns.as_record()
    if settings.freeze_encoder:
        encoder_of(model).requires_grad_(False)

    tokenizer = build_tokenizer(settings, model)
    if getattr(model.config, "pad_token_id", 0) is None:
        # A decoder's own head finds the last token by it.
        model.config.pad_token_id = tokenizer.pad_token_id
    return model, tokenizer


def _build_on_earlier(settings: Settings, config: PreTrainedConfig, fields: dict[str, Any]) -> PreTrainedModel:
    """Returns a new model that has the encoder of the trained one with this config, and what fits of its head."""
    if not settings.family.has_graph:
        raise GraphpoolError(f"{settings.encoder} is a graph model. Pass {option('model', family_of(config).name)}.")
    earlier, has_classifier = load_earlier(settings, config)
    encoder = encoder_of(earlier)
    classifier_class = GRAPH_FAMILIES[settings.model].classifier_class
    download = Location.of_encoder(settings).loading_keywords()
    new_config = classifier_class.config_for(settings.encoder, encoder.config, download, **fields)
    model = classifier_class._from_config(new_config, encoder=encoder).eval()
    take_over_head(model, earlier, has_classifier, settings)
    return model


def build_base_model(settings: Settings) -> PreTrainedModel:
    """Returns the pretrained encoder under a new graph, without a classifier."""
    set_seed(settings.seed)
    location = Location.of_encoder(settings)
    with explaining_load_errors(location):
        return GRAPH_FAMILIES[settings.model].base_class.from_encoder_pretrained(
            settings.encoder,
            text_config=settings.encoder_config,
            **location.loading_keywords(),
            **_graph_fields(settings),
        )


def _graph_fields(settings: Settings) -> dict[str, Any]:
    """Returns the fields of the graph's config. A model that reads chunks puts any prefix before each of them."""
    if not settings.family.reads_in_chunks:
        return settings.graph
    tokenizer = stock_tokenizer(Location.of_encoder(settings))
    if settings.prefix:
        tokenizer = with_prefix(tokenizer, settings.prefix)
    prefix_ids, suffix_ids = enclosing_token_ids(tokenizer)
    return {"chunk_prefix_ids": prefix_ids, "chunk_suffix_ids": suffix_ids} | settings.graph


def build_tokenizer(settings: Settings, model: PreTrainedModel) -> PreTrainedTokenizerBase:
    """Returns the encoder's tokenizer, with the prefix and the limit that the settings ask for."""
    tokenizer = with_length_limit(stock_tokenizer(Location.of_encoder(settings)), model.config)
    if settings.prefix:
        tokenizer = with_prefix(tokenizer, settings.prefix)
    if settings.max_length is not None:
        # That leaves one token for each text of a pair.
        shortest = tokenizer.num_special_tokens_to_add(pair=True) + 2
        if not shortest <= settings.max_length <= tokenizer.model_max_length:
            raise GraphpoolError(
                f"max_length must be between {shortest} and {tokenizer.model_max_length} for this encoder, not "
                f"{settings.max_length}. For longer texts, pass {option('model', 'hipool')}."
            )
        tokenizer.model_max_length = settings.max_length
    return tokenizer
