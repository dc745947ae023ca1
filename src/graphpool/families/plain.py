"""The plain family: an encoder under the classification head that transformers gives it."""

from transformers import PreTrainedModel

from ..onnx.traced_parts import PlainReader
from .family import LEARNING_RATES, Between, Family

_SEARCH_SPACE = {**LEARNING_RATES, "weight_decay": Between(0.0, 0.1), "warmup_steps": Between(0.0, 0.2)}


class Plain(Family):
    """Any classifier whose classes are not graphpool's belongs here."""

    name = "plain"
    title = "A plain classification head"
    has_graph = False
    traced_reader = PlainReader
    search_space = _SEARCH_SPACE

    def encoder_of(self, model: PreTrainedModel) -> PreTrainedModel:
        return model.base_model
