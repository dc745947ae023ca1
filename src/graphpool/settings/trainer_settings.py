"""Holds the settings of a run that takes gradient steps with transformers' Trainer."""

from typing import Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveInt

from ..configuration.errors import GraphpoolError
from ..runtime.messages import option
from .field_types import coerce
from .recipe_files import load_recipe
from .run_settings import DEFAULT_VALIDATION_FRACTION, Settings

_LORA_LEARNING_RATE = 5e-4


class TrainerSettings(Settings, frozen=True):
    """These settings may also hold nearly any field of `TrainingArguments`."""

    title: ClassVar[str] = "A model that Trainer fits"
    continues_checkpoints: ClassVar[bool] = True

    method: Literal["trainer"] = "trainer"
    # True fine-tunes low-rank adapters in place of the encoder's weights, and merges them at the end.
    lora: bool = False
    lora_rank: PositiveInt = 16
    # More epochs are run where the recipe's would make fewer steps than this.
    min_steps: PositiveInt | None = None
    head_learning_rate: NonNegativeFloat = 1e-3
    # Training stops after this many evaluations without a better score.
    patience: PositiveInt | None = None
    validation_fraction: float = Field(default=DEFAULT_VALIDATION_FRACTION, gt=0, lt=1)
    checkpoint_seconds: NonNegativeFloat = 120.0

    @classmethod
    def from_recipe(cls, recipe: dict[str, Any], given: dict[str, Any]) -> Self:
        values = {"encoder": load_recipe(given["model"])["encoder"]} | recipe
        # A recipe keeps in this table the values that replace its own once the encoder learns.
        fine_tuning = values.pop("fine_tuning", {})
        if "num_train_epochs" in given or "max_steps" in given:
            values.pop("min_steps", None)

        has_lora = coerce("lora", given.get("lora", False), bool)
        is_frozen = _freezes_encoder(recipe, given, has_lora)
        if is_frozen:
            values.pop("learning_rate", None)
        else:
            values |= fine_tuning
            if has_lora:
                values["learning_rate"] = _LORA_LEARNING_RATE
        return cls.from_values(values | given | {"freeze_encoder": is_frozen})

    def check_combination(self) -> None:
        super().check_combination()
        has_rank_without_lora = "lora_rank" in self.model_fields_set and not self.lora
        if has_rank_without_lora or (self.lora and self.freeze_encoder):
            raise GraphpoolError(
                f"LoRA adapts the encoder. Pass {option('lora', True)}, and do not freeze the encoder."
            )
        if not self.use_layers:
            raise GraphpoolError(f"Only a blend can do without the encoder's layers. Pass {option('recipe', 'fast')}.")

    def unused(self) -> dict[str, str]:
        unused = super().unused()
        unused["label_names"] = "only a blend learns from the labels' names"
        unused["most_unlabelled"] = "only a blend learns from unlabelled texts"
        unused["full_depth"] = "only a blend leaves layers out"
        unused["encode_all"] = "only a blend leaves texts out"
        unused["teacher"] = "only the fast recipe has one"
        if self.training.get("max_steps", -1) > 0:
            for name in ("num_train_epochs", "min_steps"):
                unused[name] = "max_steps says how long to train"
        return unused

    @property
    def encodes_once(self) -> bool:
        # Only a model that reads chunks can be trained on stored vectors.
        return self.freeze_encoder and self.family.reads_in_chunks

    @property
    def held_out_fraction(self) -> float:
        return self.validation_fraction


def _freezes_encoder(recipe: dict[str, Any], given: dict[str, Any], has_lora: bool) -> bool:
    """Says whether the encoder stays as it is, and refuses a learning rate for one that does."""
    if "freeze_encoder" in given:
        is_frozen = coerce("freeze_encoder", given["freeze_encoder"], bool)
        has_learning_rate = "learning_rate" in given
    elif "learning_rate" in given or has_lora:
        return False
    else:
        is_frozen = coerce("freeze_encoder", recipe.get("freeze_encoder", False), bool)
        has_learning_rate = "learning_rate" in recipe
    if is_frozen and has_learning_rate:
        raise GraphpoolError(
            "learning_rate is the encoder's, and a frozen encoder does not learn. "
            "Set head_learning_rate instead, or do not freeze the encoder."
        )
    return is_frozen
