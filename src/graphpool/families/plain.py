"""Holds the plain family, which is an encoder under the classification head that transformers gives it."""

from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForSequenceClassification, PreTrainedConfig, PreTrainedModel

from ..configuration.errors import GraphpoolError
from ..modeling.classification import forget_labels
from ..modeling.encoders import load_encoder, load_encoder_config, quiet_loading, runs_own_code, unmapped
from ..modeling.readouts import read_out
from ..onnx.traced_parts import PlainReader
from .family import LEARNING_RATES, Between, Family, TextOutputs

_SEARCH_SPACE = {**LEARNING_RATES, "weight_decay": Between(0.0, 0.1), "warmup_steps": Between(0.0, 0.2)}


class Plain(Family):
    """Any classifier whose classes are not graphpool's belongs here."""

    name = "plain"
    title = "A plain classification head"
    has_graph = False
    traced_reader = PlainReader
    search_space = _SEARCH_SPACE

    def build_classifier(
        self,
        encoder: str,
        download: dict[str, Any],
        encoder_config: dict[str, Any],
        attn_implementation: str | None,
        **fields: Any,
    ) -> PreTrainedModel:
        config = load_encoder_config(encoder, encoder_config, **download)
        self.check_encoder(config)
        config.update(fields)
        forget_labels(config)
        loading = {
            "dtype": torch.float32,
            "attn_implementation": attn_implementation,
            **download,
            "trust_remote_code": False,
        }
        # This refuses a checkpoint that lacks part of the encoder. The next load cannot, as its head is missing too.
        load_encoder(encoder, config, **loading)
        with quiet_loading():
            return AutoModelForSequenceClassification.from_pretrained(
                encoder, config=config, ignore_mismatched_sizes=True, **loading, **unmapped(encoder)
            )

    def check_encoder(self, config: PreTrainedConfig) -> None:
        """Refuses an encoder for which transformers has no head."""
        if runs_own_code(config):
            raise GraphpoolError(
                "An encoder that runs its own code has no plain head, which compare also needs. "
                "Train vispool or hipool on it."
            )

    def encoder_of(self, model: PreTrainedModel) -> PreTrainedModel:
        return model.base_model

    def read_texts(self, model: PreTrainedModel, inputs: dict[str, Tensor]) -> TextOutputs:
        output = model(**inputs, output_hidden_states=True, return_dict=True)
        tokens = output.encoder_last_hidden_state if "encoder_last_hidden_state" in output else output.hidden_states[-1]
        # Some encoders pad a text inside, and some shorten it.
        length = min(tokens.shape[1], inputs["attention_mask"].shape[1])
        vectors = read_out(tokens[:, :length], inputs["attention_mask"][:, :length].bool(), "mean")
        return TextOutputs(output.logits, vectors, columns=vectors[:, :0])
