"""Holds the settings of a blend."""

from typing import Any, ClassVar, Literal, Self

from ..configuration.errors import GraphpoolError
from ..families import FAMILIES
from ..runtime.messages import option
from .field_types import coerce
from .names import TRAINING_ARGUMENT_TYPES, check_model_name, graph_model_options
from .recipe_files import load_recipe
from .run_settings import Settings
from .trainer_settings import TrainerSettings


class BlendSettings(Settings, frozen=True):
    """A blend chooses its own weights and penalties, so it has few settings."""

    title: ClassVar[str] = "A blend"
    continues_checkpoints: ClassVar[bool] = False
    # A blend reads these fields of TrainingArguments, and no others.
    training_arguments: ClassVar[tuple[str, ...]] = ("seed", "data_seed", "use_cpu")
    # A blend is always like this. A caller may say so, and asks for Trainer by saying otherwise.
    fixed: ClassVar[dict[str, bool]] = {"freeze_encoder": True, "lora": False}

    # It has no default, so that `as_recipe` always names it.
    method: Literal["blend"]

    @classmethod
    def settings_for_trainer(cls, values: dict[str, Any]) -> list[str]:
        """Returns the names of those values that only Trainer can honour."""
        trainer_names = TrainerSettings.own_types().keys() | TRAINING_ARGUMENT_TYPES.keys()
        blend_names = {*cls.own_types(), *cls.training_arguments}
        found = []
        for name, value in values.items():
            if name in cls.fixed:
                if coerce(name, value, bool) != cls.fixed[name]:
                    found.append(name)
            elif name in trainer_names and name not in blend_names:
                found.append(name)
        return found

    @classmethod
    def from_recipe(cls, recipe: dict[str, Any], given: dict[str, Any]) -> Self:
        values = {"encoder": load_recipe("blend")["encoder"]} | recipe
        values.pop("fine_tuning", None)
        return cls.from_values(values | given)

    @classmethod
    def from_values(cls, values: dict[str, Any]) -> Self:
        family = FAMILIES[check_model_name(values["model"])]
        if not family.has_graph:
            raise GraphpoolError(f"A blend is built on a graph. Pass {graph_model_options()}.")
        for_trainer = cls.settings_for_trainer(values)
        if for_trainer:
            raise GraphpoolError(
                f"A blend does not use Trainer, so it takes no {for_trainer[0]}. "
                f"Leave that out, or pass {option('recipe', family.name)}."
            )
        free = {name: value for name, value in values.items() if name not in cls.fixed}
        return super().from_values(free | {"freeze_encoder": cls.fixed["freeze_encoder"]})

    def check_combination(self) -> None:
        super().check_combination()
        if self.use_layers:
            return
        for name in self.graph:
            if name not in self.family.chunking_fields:
                raise GraphpoolError(
                    f"The fast recipe runs no layer and no graph, so it takes no {name}. Leave that out."
                )

    def unused(self) -> dict[str, str]:
        unused = super().unused()
        if self.use_layers:
            unused["teacher"] = "only the fast recipe has one"
        else:
            for name in ("attn_implementation", "full_depth", "encode_all"):
                unused[name] = "the fast recipe runs no layer of the encoder"
        return unused

    @property
    def encodes_once(self) -> bool:
        return True
