"""What a run chooses where its caller has not: the model, the way of training, and the encoder."""

import logging
from dataclasses import replace

from transformers import PreTrainedConfig, PreTrainedTokenizerBase

from ..configuration.errors import GraphpoolError
from ..data.labelled_data import LabelledData
from ..data.texts import Example
from ..encoding.features import Featurizer, length_of
from ..modeling.tokenization import load_tokenizer
from ..runtime.messages import option
from ..settings.field_types import coerce
from ..settings.recipe_files import load_recipe
from ..settings.request import DEFAULT_RECIPES, Request, resolve_settings
from ..settings.run_settings import Settings
from .earlier_model import earlier_config, encoder_config
from .languages import MULTILINGUAL_ENCODER, reading_problem
from .pretrained import explaining_load_errors

logger = logging.getLogger(__name__)


# HiPool is chosen when more than this share of the texts would be truncated.
_LONG_SHARE = 0.05
# Above this, reading in chunks is much cheaper even for an encoder that could read further.
_LONG_TOKENS = 512
_LENGTH_SAMPLE, _LANGUAGE_SAMPLE = 1000, 200
# From so many training pairs on, fine-tuning measured better than the blend.
FEWEST_PAIRS_TO_FINE_TUNE = 3000
MOST_BLEND_LABELS = 1000


def choose_model(request: Request, data: LabelledData) -> str:
    """Returns the name of the family to train: the one that was asked for, or else the one that suits the texts."""
    earlier = earlier_config(name) if (name := request.stated("encoder")) else None
    return request.stated("model") or (earlier.model_type if earlier else _choose_model(request, data))


def choose_settings(request: Request, data: LabelledData, needs_trainer: bool = False) -> Settings:
    """Resolve the request, and say what was chosen and why."""
    earlier = earlier_config(name) if (name := request.stated("encoder")) else None
    model = choose_model(request, data)
    has_no_layers = earlier and earlier.blend_shape and not earlier.blend_shape.layers
    if has_no_layers and not (request.recipe or request.trainer_settings()):
        request = replace(request, recipe="fast")
    if not (request.recipe or needs_trainer) and _blend_suits(request, model, data):
        request = replace(
            request, recipe="blend" if coerce("use_layers", request.values.get("use_layers", True), bool) else "fast"
        )
    settings = resolve_settings(request, model)
    if has_no_layers and settings.use_layers:
        raise GraphpoolError(
            f"{name} comes from the fast recipe, and holds no layer of its encoder. "
            f"Pass {option('recipe', 'fast')}, or name the original encoder."
        )
    if earlier and earlier.model_type == model:
        # Its graph can only be kept in its own shape.
        goes_on = settings.method != "blend" and not earlier.blend
        fields = earlier.graph_options() if goes_on else ["chunk_length"] * (model == "hipool")
        unset = set(fields) - {*request.values, "chunk_prefix_ids", "chunk_suffix_ids"}
        settings = settings.changed(**{key: getattr(earlier, key) for key in sorted(unset)})
    if settings.method == "blend" and len(data.task.labels) > MOST_BLEND_LABELS:
        raise GraphpoolError(
            f"A blend takes at most {MOST_BLEND_LABELS:,} labels, not {len(data.task.labels):,}. "
            f"Pass {option('recipe', model)}."
        )
    if needs_trainer and settings.method == "blend":
        raise GraphpoolError(
            f"A blend chooses its own weights, so there is nothing to search. Leave {option('recipe')} out."
        )
    return _with_fitting_encoder(settings, request, data)


def _sample(data: LabelledData, size: int) -> list[Example]:
    return list(data.examples("train", step=max(1, len(data.splits["train"]) // size)))


def _encoders_tokenizer(encoder: str) -> tuple[PreTrainedTokenizerBase, PreTrainedConfig]:
    config = encoder_config(encoder)
    with explaining_load_errors(encoder):
        return load_tokenizer(encoder, config), config


def _choose_model(request: Request, data: LabelledData) -> str:
    tokenizer, config = _encoders_tokenizer(request.stated("encoder") or load_recipe("blend")["encoder"])
    limit = min(tokenizer.model_max_length, _LONG_TOKENS)
    # One more than the limit, so that a text that was cut shows.
    tokenizer.model_max_length = limit + 1
    sample = _sample(data, _LENGTH_SAMPLE)
    share = sum(length_of(one) > limit for one in Featurizer(tokenizer, config)(sample)) / len(sample)
    model = "hipool" if share > _LONG_SHARE else "vispool"
    logger.info(
        f"Chose {model}, as {share:.0%} of the training texts are over {limit} tokens. "
        f"{option('model')} overrides this."
    )
    return model


def _blend_suits(request: Request, model: str, data: LabelledData) -> bool:
    if model == "plain":
        return False
    if asked := request.trainer_settings():
        logger.warning(
            f"Giving {asked[0]} selects the {model} recipe, which trains with Trainer, in place of the blend."
        )
        return False
    if len(data.task.labels) > MOST_BLEND_LABELS:
        logger.info(f"Chose the {model} recipe, as a blend takes at most {MOST_BLEND_LABELS:,} labels.")
        return False
    is_free = model == "vispool" and not request.values.keys() & {"freeze_encoder", "backend"}
    if is_free and data.task.pairs and len(data.splits["train"]) >= FEWEST_PAIRS_TO_FINE_TUNE:
        logger.info(
            f"Chose to fine-tune the encoder, which measured better than the blend from {FEWEST_PAIRS_TO_FINE_TUNE:,} "
            "pairs on. "
            f"{option('recipe', 'blend')} overrides this."
        )
        return False
    logger.info("Chose the blend, which runs the encoder once and weighs its terms by cross-validation.")
    return True


def _with_fitting_encoder(settings: Settings, request: Request, data: LabelledData) -> Settings:
    problem = reading_problem(_encoders_tokenizer(settings.encoder)[0], _sample(data, _LANGUAGE_SAMPLE))
    if problem is None:
        return settings
    if "encoder" in request.values or (request.recipe not in DEFAULT_RECIPES and request.stated("encoder")):
        other = "" if settings.encoder == MULTILINGUAL_ENCODER else f", such as {MULTILINGUAL_ENCODER}"
        logger.warning(f"{settings.encoder} may read these texts badly: {problem}. Name another encoder{other}.")
        return settings
    logger.warning(
        f"Chose the multilingual encoder {MULTILINGUAL_ENCODER} over {settings.encoder}, as {problem}. "
        f"{option('encoder')} overrides this."
    )
    named = replace(request, values=request.values | {"encoder": MULTILINGUAL_ENCODER})
    return _with_fitting_encoder(settings.model_copy(update={"encoder": MULTILINGUAL_ENCODER}), named, data)
