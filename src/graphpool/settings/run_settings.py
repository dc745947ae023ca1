"""Holds the settings that every method of training has. Each method adds its own in a subclass."""

from abc import abstractmethod
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError
from transformers import TrainingArguments

from ..configuration.errors import GraphpoolError
from ..families import FAMILIES, Family
from ..keywords import BackendName
from ..runtime.messages import option
from .field_types import coerce
from .keywords import ModelName
from .names import ENCODER_PREFIX, TRAINING_ARGUMENT_TYPES, TUNING_SETTINGS, check_model_name, check_setting_names

DEFAULT_VALIDATION_FRACTION = 0.1

# These fields each gather the settings that belong to another class.
_GROUPS = ("graph", "encoder_config", "training")
# Saved files list the settings in this order, which mixes those of the methods. Any others follow.
_SAVED_ORDER = (
    "model",
    "encoder",
    "revision",
    "method",
    "freeze_encoder",
    "lora",
    "lora_rank",
    "backend",
    "use_layers",
    "prefix",
    "min_steps",
    "head_learning_rate",
    "max_length",
    "class_weights",
    "tune_thresholds",
    "patience",
    "validation_fraction",
    "checkpoint_seconds",
    "attn_implementation",
)


class _TrainingRanges(BaseModel):
    """Checks the fields of TrainingArguments whose range it does not check itself. The defaults are never used."""

    seed: int = Field(default=0, ge=0, lt=2**32)
    data_seed: NonNegativeInt | None = None
    learning_rate: NonNegativeFloat = 0
    num_train_epochs: PositiveFloat = 1
    per_device_train_batch_size: PositiveInt = 1
    per_device_eval_batch_size: PositiveInt = 1
    gradient_accumulation_steps: PositiveInt = 1
    label_smoothing_factor: float = Field(default=0, le=1)
    dataloader_num_workers: NonNegativeInt = 0


class Settings(BaseModel, frozen=True, extra="forbid"):
    """These are a run's settings, checked and sorted by whose field each is."""

    title: ClassVar[str]  # names the method at the start of a message
    # If true, the method goes on from the weights of a checkpoint's graph. If not, it fits a new graph every time.
    continues_checkpoints: ClassVar[bool]

    model: ModelName
    encoder: str
    # This is a branch, a tag or a commit of an encoder on the Hub.
    revision: str | None = None
    trust_remote_code: bool = False
    method: str
    freeze_encoder: bool = False
    # This runs a frozen encoder. The default is int8 on a CPU, and bf16 on a GPU that has it.
    backend: BackendName | None = None
    # False leaves a blend only the terms that need no layer of the encoder.
    use_layers: bool = True
    # True keeps a blend from leaving out the encoder's upper layers where those add nothing.
    full_depth: bool = False
    # True makes a blend encode every text of a large set, and not only as many as help.
    encode_all: bool = False
    # False keeps the fast recipe from having the whole encoder label its unlabelled texts.
    teacher: bool = True
    # False keeps a blend from taking the labels' names as examples. Descriptions are still used.
    label_names: bool = True
    # A blend draws a sample from more unlabelled texts than this.
    most_unlabelled: PositiveInt = 20_000
    # The encoder expects these words before every text.
    prefix: str | None = None
    # VISPool and plain truncate texts to this many tokens. The default is the encoder's limit.
    max_length: PositiveInt | None = None
    class_weights: Literal["none", "balanced"] = "none"
    tune_thresholds: bool = True
    attn_implementation: str | None = None
    graph: dict[str, Any] = {}  # fields of the graph's config
    encoder_config: dict[str, Any] = {}  # fields of the encoder's config
    training: dict[str, Any] = {}  # fields of TrainingArguments

    @classmethod
    @abstractmethod
    def from_recipe(cls, recipe: dict[str, Any], given: dict[str, Any]) -> Self:
        """Returns the settings in which a caller's values, which name the model, take the place of a recipe's."""

    @classmethod
    def from_values(cls, values: dict[str, Any]) -> Self:
        """Returns the settings that have these flat values, and refuses any that is wrong or does not fit the rest."""
        family = FAMILIES[check_model_name(values["model"])]
        check_setting_names(values, family)
        own_types = cls.own_types()
        graph_types = family.graph_fields()
        fields: dict[str, Any] = {group: {} for group in _GROUPS}
        for key, value in values.items():
            if key in own_types:
                fields[key] = coerce(key, value, own_types[key])
            elif key in graph_types:
                fields["graph"][key] = coerce(key, value, graph_types[key])
            elif key in TRAINING_ARGUMENT_TYPES:
                fields["training"][key] = coerce(key, value, TRAINING_ARGUMENT_TYPES[key])
            elif key in TUNING_SETTINGS:
                raise GraphpoolError(f"{key} is a setting of {option('recipe', 'best')}. Pass that, or leave it out.")
            else:
                # These are checked against the encoder's config once that is loaded.
                fields["encoder_config"][key.removeprefix(ENCODER_PREFIX)] = coerce(key, value, Any)
        try:
            _TrainingRanges(**fields["training"])
            settings = cls(**fields)
        except ValidationError as error:
            raise _range_error(error) from None
        settings.check_combination()
        return settings

    @classmethod
    def own_types(cls) -> dict[str, Any]:
        """Returns the type of each setting that is a field of this class, by name."""
        return {name: field.annotation for name, field in cls.model_fields.items() if name not in _GROUPS}

    def check_combination(self) -> None:
        """Refuses settings that are valid one by one, and do not go together."""
        if self.family.reads_in_chunks and self.max_length is not None:
            raise GraphpoolError(
                f"{self.family.title} reads every token, so it has no max_length. To cut texts, set max_chunks."
            )

    def unused(self) -> dict[str, str]:
        """Returns the settings that the others leave without effect, each with the reason."""
        return self.family.unused_fields(self.graph)

    @property
    @abstractmethod
    def encodes_once(self) -> bool:
        """Says whether the encoder reads each text once, before any head is trained, which is what a back end runs."""

    @property
    def family(self) -> Family:
        """Returns the family of the model to train."""
        return FAMILIES[self.model]

    @property
    def seed(self) -> int:
        """Returns the seed of the new weights and of training."""
        return self.training.get("seed", TrainingArguments.seed)

    @property
    def data_seed(self) -> int:
        """Returns the seed that divides the data into splits and folds."""
        return self.training.get("data_seed") or 0

    @property
    def held_out_fraction(self) -> float:
        """Returns the share of the training texts to hold out, where a validation split is needed and missing."""
        return DEFAULT_VALIDATION_FRACTION

    def as_recipe(self) -> dict[str, Any]:
        """Returns the flat values that a file may hold. Only a caller can allow code to run, so that is left out."""
        return {name: value for name, value in self.as_values().items() if name != "trust_remote_code"}

    def as_values(self) -> dict[str, Any]:
        """Returns the flat values from which `from_values` makes these settings again, without the defaults."""
        fields = type(self).model_fields
        recipe = {}
        for name in (*_SAVED_ORDER, *self.own_types()):
            if name in fields and getattr(self, name) != fields[name].default:
                recipe[name] = getattr(self, name)
        encoder_config = {ENCODER_PREFIX + key: value for key, value in self.encoder_config.items()}
        return recipe | self.graph | encoder_config | self.training

    def changed(self, **values: Any) -> Self:
        """Returns a checked copy in which some flat values are replaced."""
        return self.from_values(self.as_values() | values)


def _range_error(error: ValidationError) -> GraphpoolError:
    """Returns pydantic's first complaint in fewer words, as in "patience must be above 0, not -1."."""
    problem = error.errors()[0]
    wanted = problem["msg"].removeprefix("Input should be ")
    wanted = wanted.replace("greater than or equal to", "at least").replace("greater than", "above")
    wanted = wanted.replace("less than or equal to", "at most").replace("less than", "below")
    return GraphpoolError(f"{problem['loc'][0]} must be {wanted}, not {problem['input']}.")
