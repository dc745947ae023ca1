"""Chooses what a caller has left open: the model, the method of training and the encoder."""

import logging
from dataclasses import replace

from transformers import PreTrainedConfig

from ..configuration.errors import GraphpoolError
from ..data.labelled_data import LabelledData
from ..encoding.backends import BACKENDS, NARROWEST_TO_ROUND, TORCH
from ..encoding.features import Featurizer, length_of
from ..families import FAMILIES, HIPOOL, VISPOOL, Family, family_of
from ..runtime.messages import option
from ..settings.blend_settings import BlendSettings
from ..settings.field_types import coerce
from ..settings.names import check_model_name
from ..settings.recipe_files import load_recipe
from ..settings.request import Request, resolve_settings, warn_of_unused
from ..settings.run_settings import Settings
from .earlier_model import earlier_config, encoder_config, encoder_tokenizer, warn_of_lost_labels
from .encoder_setup import following_encoder_setup
from .languages import MULTILINGUAL_ENCODER, reading_problem
from .location import Location
from .own_code import ENCODER, OwnCode
from .pretrained import explaining_load_errors, warn_of_unused_revision

logger = logging.getLogger(__name__)

# HiPool is chosen when more than this share of the texts would be truncated.
_LONG_SHARE = 0.05
# Above this many tokens, reading in chunks is much cheaper, even for an encoder that could read further.
_LONG_TOKENS = 512
_TEXTS_TO_JUDGE_LENGTH = 1000
_TEXTS_TO_JUDGE_LANGUAGE = 200
# From so many training pairs on, fine-tuning measured better than the blend.
FEWEST_PAIRS_TO_FINE_TUNE = 3000
# A blend with no more examples of a label than this, on average, has many near-ties, which rounding moves.
_FEW_EXAMPLES = 10
# Up to so many texts, with or without labels, float32 takes little longer.
_MOST_TEXTS_IN_FLOAT32 = 2000
# The encoders of these recipes are defaults that may be replaced. Those of other recipes are part of an experiment.
_DEFAULT_RECIPES = (None, "best", "blend", "fast", *FAMILIES)


def choose_settings(request: Request, data: LabelledData, needs_trainer: bool = False) -> Settings:
    """Returns the settings for a request on some data, and logs what was chosen and why.

    With `needs_trainer`, a blend is chosen only if the request asks for one.
    """
    earlier = _earlier_config_of(request)
    family = FAMILIES[choose_model(request, data)]
    if not request.recipe:
        request = replace(request, recipe=_choose_recipe(request, family, data, earlier, needs_trainer))
    settings = resolve_settings(request, family.name)
    if earlier is not None:
        settings = _following_earlier(settings, request, earlier)
    _check_backend(settings)
    if request.stated("encoder"):
        warn_of_lost_labels(Location.of_encoder(settings), data)
    warn_of_unused(request, _unused_settings(settings, data))
    settings = choose_for_encoder(_with_suitable_encoder(settings, request, data))
    return _with_suitable_backend(settings, data)


def choose_for_encoder(settings: Settings) -> Settings:
    """Returns the settings with what their encoder asks for, and warns of what a run does not take from it."""
    encoder = Location.of_encoder(settings)
    warn_of_unused_revision(encoder)
    with explaining_load_errors(encoder):
        own_code = OwnCode(encoder, ENCODER)
        own_code.admit()
        own_code.warn_if_not_run()
        return following_encoder_setup(settings)


def choose_model(request: Request, data: LabelledData) -> str:
    """Returns the name of the family to train: the one that was asked for, or else the one that suits the texts."""
    if request.stated("model"):
        return check_model_name(request.stated("model"))
    earlier = _earlier_config_of(request)
    if earlier is not None:
        return family_of(earlier).name
    return _family_for_lengths(request, data).name


def _earlier_config_of(request: Request) -> PreTrainedConfig | None:
    """Returns the config of the trained graph model that the request names as its encoder, if it names one."""
    encoder = _stated_encoder(request)
    return earlier_config(encoder) if encoder else None


def _stated_encoder(request: Request) -> Location | None:
    """Returns the location of the encoder that the caller or their recipe names, if they name one."""
    if not request.stated("encoder"):
        return None
    revision = coerce("revision", request.stated("revision"), str | None)
    is_trusted = coerce("trust_remote_code", request.values.get("trust_remote_code", False), bool)
    return Location(request.stated("encoder"), revision, trust_remote_code=is_trusted)


def _lacks_layers(earlier: PreTrainedConfig | None) -> bool:
    """Says whether a config is that of a model of the fast recipe, which is saved without its encoder's layers."""
    return earlier is not None and earlier.blend_shape is not None and not earlier.blend_shape.layers


def _family_for_lengths(request: Request, data: LabelledData) -> Family:
    encoder = _stated_encoder(request) or Location(load_recipe("blend")["encoder"])
    tokenizer = encoder_tokenizer(encoder)
    config = encoder_config(encoder)
    limit = min(tokenizer.model_max_length, _LONG_TOKENS)
    # One token more than the limit shows which texts are over it.
    tokenizer.model_max_length = limit + 1
    sample = data.sample(_TEXTS_TO_JUDGE_LENGTH)
    long_share = sum(length_of(features) > limit for features in Featurizer(tokenizer, config)(sample)) / len(sample)
    family = HIPOOL if long_share > _LONG_SHARE else VISPOOL
    logger.info(
        f"Chose {family.name}, as {long_share:.0%} of the training texts are over {limit} tokens. "
        f"{option('model')} overrides this."
    )
    return family


def _choose_recipe(
    request: Request, family: Family, data: LabelledData, earlier: PreTrainedConfig | None, needs_trainer: bool
) -> str | None:
    """Returns the name of a blend's recipe, or None for the family's own recipe, which trains with Trainer."""
    if _lacks_layers(earlier) and not request.trainer_settings():
        return "fast"
    if needs_trainer or not _blend_suits(request, family, data):
        return None
    uses_layers = coerce("use_layers", request.values.get("use_layers", True), bool)
    return "blend" if uses_layers else "fast"


def _blend_suits(request: Request, family: Family, data: LabelledData) -> bool:
    if not family.has_graph:
        return False
    for_trainer = request.trainer_settings()
    if for_trainer:
        logger.warning(
            f"Giving {for_trainer[0]} selects the {family.name} recipe, which trains with Trainer, "
            "in place of the blend."
        )
        return False

    asks_for_frozen = "freeze_encoder" in request.values or "backend" in request.values
    has_many_pairs = data.task.pairs and len(data.splits["train"]) >= FEWEST_PAIRS_TO_FINE_TUNE
    # Fine-tuning on whole documents would take too long to be a default.
    needs_names = data.lacks_examples().any()
    if has_many_pairs and not asks_for_frozen and not needs_names and not family.reads_in_chunks:
        logger.info(
            f"Chose to fine-tune the encoder, which measured better than the blend from {FEWEST_PAIRS_TO_FINE_TUNE:,} "
            f"pairs on. {option('recipe', 'blend')} overrides this."
        )
        return False
    logger.info("Chose the blend, which runs the encoder once and weighs its terms by cross-validation.")
    return True


def _following_earlier(settings: Settings, request: Request, earlier: PreTrainedConfig) -> Settings:
    """Returns the settings with those config fields of an earlier model that have to stay, unless they were given."""
    if _lacks_layers(earlier) and settings.use_layers:
        raise GraphpoolError(
            f"{settings.encoder} comes from the fast recipe, and holds no layer of its encoder. "
            f"Pass {option('recipe', 'fast')}, or name the original encoder."
        )
    if family_of(earlier) is not settings.family:
        return settings
    if settings.continues_checkpoints and not earlier.blend:
        # The graph's weights can only be kept in its own shape.
        inherited = set(settings.family.graph_fields())
    else:
        inherited = set(settings.family.encoder_bound_fields)
    # The special tokens of a chunk come from the tokenizer and any prefix.
    inherited -= {*request.values, "chunk_prefix_ids", "chunk_suffix_ids"}
    return settings.changed(**{name: getattr(earlier, name) for name in sorted(inherited)})


def _check_backend(settings: Settings) -> None:
    """Refuses a back end that rounds the encoder, unless the run has a pass of the frozen encoder for it to take."""
    if settings.backend is None or BACKENDS[settings.backend] is TORCH:
        return
    if not settings.encodes_once or settings.training.get("bf16"):
        raise GraphpoolError(
            f"{settings.backend} is for a blend or a frozen HiPool, without Trainer's bf16. "
            f"Leave {option('backend')} out."
        )
    if not settings.use_layers:
        raise GraphpoolError("The fast recipe runs no layer and no graph, so it takes no backend. Leave that out.")


def _with_suitable_backend(settings: Settings, data: LabelledData) -> Settings:
    """Keeps a blend with few examples in float32, so that `pipeline` gives the same scores as `Predictor`."""
    if not isinstance(settings, BlendSettings) or not settings.use_layers or settings.backend is not None:
        return settings
    labelled = len(data.splits["train"])
    unlabelled = 0 if data.unlabelled is None else len(data.unlabelled)
    has_few_examples = labelled <= _FEW_EXAMPLES * max(len(data.task.labels), 1)
    if not has_few_examples or labelled + unlabelled > _MOST_TEXTS_IN_FLOAT32:
        return settings
    if encoder_config(Location.of_encoder(settings)).hidden_size < NARROWEST_TO_ROUND:
        return settings
    logger.info(
        "Chose to run the encoder in float32, as rounding it moves the scores of a model with so few examples. "
        f"{option('backend')} overrides this."
    )
    return settings.model_copy(update={"backend": TORCH.name})


def _unused_settings(settings: Settings, data: LabelledData) -> dict[str, str]:
    """Returns the settings that have no effect on this data, each with the reason."""
    unused = settings.unused()
    if not data.task.problem_type.has_thresholds:
        unused["tune_thresholds"] = "only multi-label data has thresholds"
    return unused


def _with_suitable_encoder(settings: Settings, request: Request, data: LabelledData) -> Settings:
    """Replaces a default encoder that would read the texts badly, and warns of a named one that would."""
    sample = data.sample(_TEXTS_TO_JUDGE_LANGUAGE)

    def problem_of(candidate: Settings) -> str | None:
        return reading_problem(encoder_tokenizer(Location.of_encoder(candidate)), sample)

    problem = problem_of(settings)
    is_named = "encoder" in request.values or (request.recipe not in _DEFAULT_RECIPES and request.stated("encoder"))
    if problem is not None and not is_named:
        logger.warning(
            f"Chose the multilingual encoder {MULTILINGUAL_ENCODER} over {settings.encoder}, as {problem}. "
            f"{option('encoder')} overrides this."
        )
        settings = settings.model_copy(update={"encoder": MULTILINGUAL_ENCODER, "revision": None})
        problem = problem_of(settings)
    if problem is not None:
        example = "" if settings.encoder == MULTILINGUAL_ENCODER else f", such as {MULTILINGUAL_ENCODER}"
        logger.warning(f"{settings.encoder} may read these texts badly: {problem}. Name another encoder{example}.")
    return settings
