"""VISPool (Alikaşifoğlu, Aras and Koç, 2024): graph convolutions over the visibility graph of the token vectors.

Unlike the paper, each graph layer has a LayerNorm, padding is not in the graph, and the logits are raw.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import PreTrainedModel
from transformers.utils import ModelOutput, can_return_tuple

from ..configuration.configuration_vispool import VISPoolConfig
from ..configuration.errors import GraphpoolError
from .classification import GraphClassifierOutput, classifier_output
from .encoders import hidden_layers, position_limit, prepare_encoder, takes_token_types
from .modeling_graphpool import GraphpoolPreTrainedModel, build_head, check_input_ids, real_tokens
from .node_layout import NodeLayout
from .replay import needs_single_call, run_with_replay
from .term_module import Tokens
from .vispool_head import VISPoolHead

# Activation checkpointing of an encoder that has none of its own replays the batch in this many slices.
_CHECKPOINT_SLICES = 4


@dataclass
class VISPoolOutput(ModelOutput):
    """Holds what `VISPoolModel` returns, at the positions of the input. The last three fields come on request."""

    last_hidden_state: Tensor | None = None  # [batch, length, dim]: the encoder's token vectors
    pooler_output: Tensor | None = None  # [batch, graph_hidden_size // 2], and dim wider with skip_connection
    hidden_states: tuple[Tensor, ...] | None = None  # the encoder's
    attentions: tuple[Tensor, ...] | None = None  # the encoder's
    graphs: tuple[Tensor, ...] | None = None  # one matrix of edge weights [batch, length, length]


class VISPoolPreTrainedModel(GraphpoolPreTrainedModel):
    """Holds what the VISPool model and its classifier share."""

    config_class = VISPoolConfig
    family = "VISPool"
    pooling_field = "readout"


class VISPoolModel(VISPoolPreTrainedModel):
    """Turns a sentence or a pair into one vector, with an encoder and a visibility graph over its tokens.

    Args:
        config: The model's config.
        encoder: A loaded encoder to use. By default, one with random weights is built from `config.text_config`.
        **unknown: Any other keyword is refused by name.

    Example:
        model = VISPoolModel.from_encoder_pretrained("intfloat/e5-small-v2")
        tokenizer = graphpool.load_tokenizer("intfloat/e5-small-v2", model.config)
        vectors = model(**tokenizer(sentences, padding=True, return_tensors="pt")).pooler_output
    """

    def __init__(self, config: VISPoolConfig, encoder: PreTrainedModel | None = None, **unknown: Any) -> None:
        super().__init__(config, **unknown)
        self.encoder = prepare_encoder(config.text_config, encoder)
        self.pre_classifier = build_head(config, partial(VISPoolHead, config), self.encoder)
        self.max_tokens = position_limit(self.encoder)
        self.takes_token_types = takes_token_types(self.encoder)
        self.gradient_checkpointing = False
        self.post_init()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        output_attentions: bool | None = None,
        output_hidden_states: bool | None = None,
        output_graphs: bool = False,
    ) -> VISPoolOutput:
        """Reads a batch of texts.

        Args:
            input_ids: The tokenizer's ids [batch, length].
            attention_mask: [batch, length], with 0 at padding.
            token_type_ids: [batch, length], for pairs of texts.
            inputs_embeds: In place of the ids, their vectors [batch, length, dim]. A blend does not take these.
            output_attentions: Also return the encoder's attention.
            output_hidden_states: Also return the encoder's layers.
            output_graphs: Also return the edge weights [batch, length, length].

        Returns:
            A `VISPoolOutput`, whose `pooler_output` has one vector for each text.

        Example:
            output = model(**tokenizer(sentences, padding=True, return_tensors="pt"), output_graphs=True)
        """
        blend = self.config.blend_shape
        if input_ids is not None and inputs_embeds is None:
            check_input_ids(input_ids)
            inputs = {"input_ids": input_ids}
        elif inputs_embeds is not None and input_ids is None and not blend:
            inputs = {"inputs_embeds": inputs_embeds}
        elif blend:
            raise GraphpoolError("A blend counts tokens, so pass input_ids alone.")
        else:
            raise GraphpoolError("Pass either input_ids or inputs_embeds.")
        mask = real_tokens(next(iter(inputs.values())), attention_mask)
        if output_attentions is None:
            output_attentions = self.config.output_attentions
        if output_hidden_states is None:
            output_hidden_states = self.config.output_hidden_states
        if blend and not blend.layers:
            tokens = self.encoder.get_input_embeddings()(input_ids)
            pooled, _ = self.pre_classifier(self._blend_nodes(tokens[:, :, :0], inputs["input_ids"], mask), mask)
            return VISPoolOutput(last_hidden_state=tokens, pooler_output=pooled)
        requests = {"output_attentions": output_attentions, "output_hidden_states": output_hidden_states or bool(blend)}
        encoded, restore = self._read(inputs, mask, token_type_ids, **requests)
        nodes = tokens = restore(encoded.last_hidden_state)
        if blend:
            nodes = self._blend_nodes(restore(_joined_layers(encoded, blend.layers)), inputs["input_ids"], mask)
        pooled, weights = self.pre_classifier(nodes, mask)
        has_graph = not blend or bool(blend.node_layers)

        hidden_states = None
        if output_hidden_states and encoded.get("hidden_states"):
            hidden_states = tuple(restore(states) for states in encoded.hidden_states)
        attentions = encoded.get("attentions")
        if attentions:
            attentions = tuple(restore(restore(layer, dim=2), dim=3) for layer in attentions)
        return VISPoolOutput(
            last_hidden_state=tokens,
            pooler_output=pooled,
            hidden_states=hidden_states,
            attentions=attentions,
            graphs=(weights,) if output_graphs and has_graph else None,
        )

    def read_layers(
        self, layers: list[int], input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Runs the encoder, and keeps the tokens' vectors in several layers.

        Args:
            layers: The layers' numbers, counted from 1.
            input_ids: The tokenizer's ids [batch, length].
            attention_mask: [batch, length], with 0 at padding.
            token_type_ids: [batch, length], for pairs of texts.

        Returns:
            The joined vectors [batch, length, layers * dim], and their boolean mask [batch, length].

        Example:
            vectors, mask = model.read_layers([8, 12], **tokenizer(sentences, padding=True, return_tensors="pt"))
        """
        mask = attention_mask.bool()
        encoded, restore = self._read({"input_ids": input_ids}, mask, token_type_ids, output_hidden_states=True)
        return restore(_joined_layers(encoded, layers)), mask

    @torch.compiler.disable
    def read_tokens(self, input_ids: Tensor, attention_mask: Tensor) -> Tokens:
        """Finds the tokens that a blend's n-grams and mean embedding read.

        Args:
            input_ids: The tokenizer's ids [batch, length].
            attention_mask: [batch, length], with 0 at padding.

        Returns:
            The real tokens, laid end to end, with every position as one node.

        Example:
            tokens = model.read_tokens(batch["input_ids"], batch["attention_mask"])
        """
        mask = attention_mask.bool()
        node_sizes = mask.flatten().long()
        return Tokens(input_ids[mask], texts=mask.nonzero()[:, 0], starts=node_sizes.cumsum(dim=0) - node_sizes)

    def _blend_nodes(self, layers: Tensor, input_ids: Tensor, mask: Tensor) -> Tensor:
        """Returns a blend's nodes, from layers [batch, length, dim], and input_ids and mask [batch, length]."""
        shares = self.pre_classifier(self.read_tokens(input_ids, mask), self.encoder.get_input_embeddings())
        return NodeLayout.join([layers], mask, [shares.unflatten(0, mask.shape)], layers.dtype)

    def _read(
        self, inputs: dict[str, Tensor], mask: Tensor, token_type_ids: Tensor | None, **requests: bool
    ) -> tuple[ModelOutput, Callable[..., Tensor]]:
        """Returns the encoder's output for [batch, length] tensors, and a function that restores the input's order."""
        inputs = inputs | {"attention_mask": mask.long()}
        if token_type_ids is not None and self.takes_token_types:
            inputs["token_type_ids"] = token_type_ids
        # The encoder sees the real tokens first, so that their positions do not depend on the padding.
        order = (~mask).int().argsort(dim=1, stable=True)
        inputs = {name: _reorder(tensor, order[:, : self._fitting_width(mask)]) for name, tensor in inputs.items()}
        return self._encode(inputs, **requests), partial(_reorder, order=order.argsort(dim=1))

    def _fitting_width(self, mask: Tensor) -> int:
        """Returns how many columns of mask [batch, length] the encoder reads. Only padding may lie beyond its limit."""
        if self.max_tokens is None or mask.shape[1] <= self.max_tokens:
            return mask.shape[1]
        longest = int(mask.sum(dim=1).max())
        if longest > self.max_tokens:
            raise GraphpoolError(
                f"A text has {longest:,} tokens, but VISPool's encoder reads at most {self.max_tokens:,}. "
                "Use HiPool, which reads documents of any length, or tokenize with truncation=True."
            )
        return self.max_tokens

    def _encode(self, inputs: dict[str, Tensor], **requests: bool) -> ModelOutput:
        """Runs the encoder on [batch, length] inputs."""
        replay = (
            self.gradient_checkpointing
            and self.training
            and not self.encoder.supports_gradient_checkpointing
            and "input_ids" in inputs
            and not any(requests.values())
            and not needs_single_call(self.encoder)
        )
        if not replay:
            return self.encoder(**inputs, **requests, return_dict=True)

        def encode_slice(tensors: tuple[Tensor, ...]) -> Tensor:
            return self.encoder(**dict(zip(inputs, tensors, strict=True)), return_dict=True).last_hidden_state

        slices = zip(*(tensor.chunk(_CHECKPOINT_SLICES) for tensor in inputs.values()), strict=True)
        tokens = run_with_replay([partial(encode_slice, tensors) for tensors in slices], self.encoder)
        return VISPoolOutput(last_hidden_state=tokens)


def _joined_layers(encoded: ModelOutput, layers: list[int]) -> Tensor:
    states = hidden_layers(encoded)
    return torch.cat([states[layer] for layer in layers], dim=-1)


def _reorder(tensor: Tensor, order: Tensor, dim: int = 1) -> Tensor:
    """Picks order [batch, length] along `dim` of tensor [batch, ...], with zeros for positions beyond its end."""
    tensor = tensor.movedim(dim, 1)
    if order.shape[1] > tensor.shape[1]:
        tensor = F.pad(tensor, (0, 0) * (tensor.ndim - 2) + (0, order.shape[1] - tensor.shape[1]))
    index = order.reshape(*order.shape, *[1] * (tensor.ndim - 2)).expand(-1, -1, *tensor.shape[2:])
    return tensor.gather(1, index).movedim(1, dim)


class VISPoolForSequenceClassification(VISPoolPreTrainedModel):
    """Classifies sentences or pairs, with one label, several labels or a number for each.

    Args:
        config: The model's config.
        encoder: A loaded encoder to use. By default, one with random weights is built from `config.text_config`.
        **unknown: Any other keyword is refused by name.

    Example:
        model = VISPoolForSequenceClassification.from_encoder_pretrained("intfloat/e5-small-v2", num_labels=3)
        tokenizer = graphpool.load_tokenizer("intfloat/e5-small-v2", model.config)
        logits = model(**tokenizer(sentences, padding=True, return_tensors="pt")).logits
    """

    def __init__(self, config: VISPoolConfig, encoder: PreTrainedModel | None = None, **unknown: Any) -> None:
        super().__init__(config, **unknown)
        self.num_labels = config.num_labels
        self.model = VISPoolModel(config, encoder)
        self.classifier = nn.Linear(self.model.pre_classifier.out_size, config.num_labels)
        self.post_init()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        labels: Tensor | None = None,
        output_attentions: bool | None = None,
        output_hidden_states: bool | None = None,
        output_graphs: bool = False,
    ) -> GraphClassifierOutput:
        """Classifies a batch of texts.

        Args:
            input_ids: The tokenizer's ids [batch, length].
            attention_mask: [batch, length], with 0 at padding.
            token_type_ids: [batch, length], for pairs of texts.
            inputs_embeds: In place of the ids, their vectors [batch, length, dim]. A blend does not take these.
            labels: Class numbers or targets [batch], or 0/1 marks [batch, num_labels].
            output_attentions: Also return the encoder's attention.
            output_hidden_states: Also return the encoder's layers.
            output_graphs: Also return the edge weights [batch, length, length].

        Returns:
            The `logits` [batch, num_labels], their `loss` if there are labels, and what else was requested.

        Example:
            loss = model(**tokenizer(sentences, padding=True, return_tensors="pt"), labels=torch.tensor([0, 2])).loss
        """
        base = self.model(
            input_ids,
            attention_mask,
            token_type_ids,
            inputs_embeds,
            output_attentions,
            output_hidden_states,
            output_graphs,
            return_dict=True,
        )
        return classifier_output(self.classifier(base.pooler_output), labels, base, self.config)
