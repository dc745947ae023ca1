"""Holds the settings of a blend on a tuned encoder."""

from typing import Any, ClassVar, Literal, Self

from pydantic import NonNegativeFloat, PositiveInt

from ..configuration.errors import GraphpoolError
from ..runtime.messages import option
from .blend_settings import BlendSettings
from .field_types import coerce


class TunedSettings(BlendSettings, frozen=True):
    """What is left open here follows from the data and the device."""

    training_arguments: ClassVar[tuple[str, ...]] = (
        *BlendSettings.training_arguments,
        "learning_rate",
        "num_train_epochs",
    )
    fixed: ClassVar[dict[str, bool]] = {"freeze_encoder": False, "lora": False}

    method: Literal["tuned"]  # type: ignore[assignment]
    # So many of the encoder's upper layers are tuned.
    tuned_layers: PositiveInt | None = None
    # The gradients reach the encoder through the graph and the mean of its nodes, or through that mean alone.
    tuning_head: Literal["graph", "mean"] = "graph"
    checkpoint_seconds: NonNegativeFloat = 120.0

    @classmethod
    def from_values(cls, values: dict[str, Any]) -> Self:
        is_frozen = coerce("freeze_encoder", values.get("freeze_encoder", False), bool)
        if is_frozen or not coerce("use_layers", values.get("use_layers", True), bool):
            raise GraphpoolError(
                f"The recipe best tunes the encoder's layers. To leave them frozen, pass {option('recipe', 'blend')}, "
                "and to leave them out, fast."
            )
        return super().from_values(values)
