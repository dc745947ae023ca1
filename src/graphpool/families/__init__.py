"""This package holds all that differs between HiPool, VISPool and the plain head, in a class for each family."""

from transformers import PreTrainedConfig, PreTrainedModel

from .family import Family, GraphFamily
from .hipool import HiPool
from .plain import Plain
from .vispool import VISPool

HIPOOL = HiPool()
VISPOOL = VISPool()
PLAIN = Plain()
GRAPH_FAMILIES: dict[str, GraphFamily] = {family.name: family for family in (HIPOOL, VISPOOL)}
FAMILIES: dict[str, Family] = {**GRAPH_FAMILIES, PLAIN.name: PLAIN}


def family_of(config: PreTrainedConfig) -> Family:
    """Returns the family of the model that has this config."""
    # This goes by name, as a checkpoint's own code has other classes than the installed ones.
    return GRAPH_FAMILIES.get(config.model_type, PLAIN)


def encoder_of(model: PreTrainedModel) -> PreTrainedModel:
    """Returns the pretrained encoder inside any classifier."""
    return family_of(model.config).encoder_of(model)


def reads_layers(model: PreTrainedModel) -> bool:
    """Says whether a model runs its encoder's layers. Those of the fast recipe read only the input embeddings."""
    shape = getattr(model.config, "blend_shape", None)
    return shape is None or bool(shape.layers)
