"""HiPool (Li, Feng, Radev and Ying, 2023): hierarchical graph pooling over a document's overlapping chunks.

Unlike the paper, cross-cluster attention has a softmax, each layer has a LayerNorm, and every chunk is read.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers import initialization as init
from transformers.utils import ModelOutput, can_return_tuple

from ..configuration.configuration_hipool import HiPoolConfig
from ..configuration.errors import GraphpoolError
from .chunking import Chunks, count_chunks, cut_chunks
from .classification import GraphClassifierOutput, classifier_output
from .cluster_pooling import CrossClusterAttention
from .encoders import hidden_layers, position_limit, prepare_encoder, takes_token_types
from .hipool_head import HiPoolHead
from .length_groups import group_by_length, ungroup
from .mean_vectors import mean_vectors
from .modeling_graphpool import GraphpoolPreTrainedModel, build_head, check_input_ids, real_tokens
from .node_layout import NodeLayout
from .readouts import read_out
from .replay import needs_single_call, run_with_replay
from .term_module import Tokens
from .tokenization import enclosing_token_ids, load_stock_tokenizer

# A CPU is quickest on groups whose activations stay in its cache: about this many values of the hidden state.
_CPU_GROUP_VALUES = 1 << 20


@dataclass
class HiPoolOutput(ModelOutput):
    """Holds what `HiPoolModel` returns. The last three fields come only on request."""

    last_hidden_state: Tensor | None = None  # [batch, chunks, dim]: the chunk vectors, or `BlendHead`'s nodes
    pooler_output: Tensor | None = None  # [batch, width of the readout]
    chunk_mask: Tensor | None = None  # [batch, chunks]: true for real chunks
    hidden_states: tuple[Tensor, ...] | None = None  # the chunk vectors, then each layer's nodes
    attentions: tuple[Tensor, ...] | None = None  # each layer's cross-cluster attention [batch, clusters, nodes]
    graphs: tuple[Tensor, ...] | None = None  # the adjacency [batch, nodes, nodes] of each of hidden_states


class HiPoolPreTrainedModel(GraphpoolPreTrainedModel):
    """Holds what the HiPool model and its classifier share."""

    config_class = HiPoolConfig
    family = "HiPool"
    pooling_field = "chunk_pooling"

    @classmethod
    def _complete_options(cls, encoder: str, download: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
        if "chunk_prefix_ids" in options and "chunk_suffix_ids" in options:
            return options
        prefix, suffix = enclosing_token_ids(load_stock_tokenizer(encoder, **download))
        return {"chunk_prefix_ids": prefix, "chunk_suffix_ids": suffix, **options}

    def _unused_modules(self) -> set[str]:
        unused = super()._unused_modules()
        hierarchy = self.config.hierarchy
        if hierarchy != "hipool":
            unused.add("cluster_pooling")
        if hierarchy not in ("cnn", "transformer"):
            unused.add("sequence_layers")
        if self.config.adjacency != "visibility":
            unused.add("visibility")
        return unused

    @torch.no_grad()
    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, CrossClusterAttention):
            init.normal_(module.weight, mean=0.0, std=0.02)
        elif isinstance(module, nn.MultiheadAttention):
            init.xavier_uniform_(module.in_proj_weight)
            init.zeros_(module.in_proj_bias)
        else:
            super()._init_weights(module)


class HiPoolModel(HiPoolPreTrainedModel):
    """Turns a document of any length into one vector, with an encoder on its chunks and a graph over those.

    Args:
        config: The model's config.
        encoder: A loaded encoder to use. By default, one with random weights is built from `config.text_config`.
        **unknown: Any other keyword is refused by name.

    Example:
        model = HiPoolModel.from_encoder_pretrained("intfloat/e5-small-v2")
        tokenizer = graphpool.load_tokenizer("intfloat/e5-small-v2", model.config)
        vectors = model(**tokenizer(documents, padding=True, return_tensors="pt")).pooler_output
    """

    def __init__(self, config: HiPoolConfig, encoder: PreTrainedModel | None = None, **unknown: Any) -> None:
        super().__init__(config, **unknown)
        self.encoder = prepare_encoder(config.text_config, encoder)
        limit = position_limit(self.encoder)
        if limit is not None and config.chunk_length > limit:
            raise GraphpoolError(
                f"chunk_length is {config.chunk_length}, but the encoder reads at most {limit} tokens. "
                f"Set chunk_length to {limit} or less."
            )
        self.pre_classifier = build_head(config, partial(HiPoolHead, config), self.encoder)
        self.takes_token_types = takes_token_types(self.encoder)
        # Lets activation checkpointing be switched on for any encoder; token_budget already bounds the memory.
        self.gradient_checkpointing = False
        self.post_init()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        chunk_vectors: Tensor | None = None,
        chunk_mask: Tensor | None = None,
        output_attentions: bool | None = None,
        output_hidden_states: bool | None = None,
        output_graphs: bool = False,
    ) -> HiPoolOutput:
        """Reads a batch of whole documents.

        Args:
            input_ids: The tokenizer's ids [batch, length].
            attention_mask: [batch, length], with 0 at padding.
            token_type_ids: [batch, length], for pairs of texts.
            chunk_vectors: In place of the ids, the result [batch, chunks, dim] of `encode_chunks`.
            chunk_mask: [batch, chunks], true for the real chunks among `chunk_vectors`.
            output_attentions: Also return each layer's cross-cluster attention.
            output_hidden_states: Also return the chunk vectors and each layer's nodes.
            output_graphs: Also return each level's adjacency matrix.

        Returns:
            A `HiPoolOutput`, whose `pooler_output` has one vector for each document.

        Example:
            output = model(**tokenizer(documents, padding=True, return_tensors="pt"), output_graphs=True)
        """
        if input_ids is not None and chunk_vectors is None:
            chunk_vectors, chunk_mask = self.encode_chunks(input_ids, attention_mask, token_type_ids)
        elif chunk_vectors is None or input_ids is not None:
            raise GraphpoolError("Pass either input_ids or chunk_vectors.")
        chunk_mask = real_tokens(chunk_vectors, chunk_mask)
        if output_attentions is None:
            output_attentions = self.config.output_attentions
        if output_hidden_states is None:
            output_hidden_states = self.config.output_hidden_states

        pooled, levels = self.pre_classifier(
            chunk_vectors, chunk_mask, output_attentions or output_hidden_states or output_graphs
        )
        output = HiPoolOutput(last_hidden_state=chunk_vectors, pooler_output=pooled, chunk_mask=chunk_mask)
        if output_hidden_states:
            output["hidden_states"] = tuple(level.nodes * level.mask[:, :, None] for level in levels)
        if output_attentions:
            output["attentions"] = tuple(level.attention for level in levels if level.attention is not None)
        if output_graphs:
            output["graphs"] = tuple(level.graph.dense() for level in levels if level.graph is not None)
        return output

    def encode_chunks(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, token_type_ids: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Cuts whole documents into chunks, and runs the encoder on those.

        Args:
            input_ids: The tokenizer's ids [batch, length].
            attention_mask: [batch, length], with 0 at padding.
            token_type_ids: [batch, length], for pairs of texts.

        Returns:
            The chunk vectors [batch, chunks, dim], and their boolean mask [batch, chunks].

        Example:
            vectors, mask = model.encode_chunks(**tokenizer(documents, padding=True, return_tensors="pt"))
            output = model(chunk_vectors=vectors, chunk_mask=mask)
        """
        blend = self.config.blend_shape
        layers = None if blend is None else blend.layers
        chunks, vectors, chunk_mask = self._encode(layers, input_ids, attention_mask, token_type_ids)
        if blend is not None:
            vectors = self.blend_nodes(chunks, vectors)
        return _by_text(vectors, chunk_mask), chunk_mask

    def embed(self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor | None = None) -> Tensor:
        """Averages the encoder's last layer over each whole text. sentence-transformers calls this.

        Args:
            input_ids: The tokenizer's ids [batch, length].
            attention_mask: [batch, length], with 0 at padding.
            token_type_ids: [batch, length], for pairs of texts.

        Returns:
            Float32 vectors [batch, dim].

        Example:
            vectors = model.embed(**tokenizer(documents, padding=True, return_tensors="pt"))
        """
        return mean_vectors(self.encoder, self.config, input_ids, attention_mask.bool(), token_type_ids)

    def blend_nodes(self, chunks: Chunks, vectors: Tensor) -> Tensor:
        """Completes chunk vectors to the nodes that a blend's head reads.

        Args:
            chunks: What `cut_chunks` made of a batch.
            vectors: The chunks' vectors [chunks, layers * dim] in the blend's layers.

        Returns:
            The nodes [chunks, width], as `NodeLayout` describes them.

        Example:
            nodes = model.blend_nodes(cut_chunks(input_ids, mask, None, model.config), vectors)
        """
        shares = self.pre_classifier(chunks.tokens(self.config), self.encoder.get_input_embeddings())
        return NodeLayout.join([vectors], chunks.attention_mask.sum(dim=1), [shares], vectors.dtype)

    def read_layers(
        self, layers: list[int], input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Runs the encoder on the chunks, and keeps their vectors in several layers.

        Args:
            layers: The layers' numbers, counted from 1.
            input_ids: The tokenizer's ids [batch, length].
            attention_mask: [batch, length], with 0 at padding.
            token_type_ids: [batch, length], for pairs of texts.

        Returns:
            The joined vectors [batch, chunks, layers * dim], and their boolean mask [batch, chunks].

        Example:
            vectors, mask = model.read_layers([8, 12], **tokenizer(documents, padding=True, return_tensors="pt"))
        """
        _, vectors, chunk_mask = self._encode(layers, input_ids, attention_mask, token_type_ids)
        return _by_text(vectors, chunk_mask), chunk_mask

    def read_tokens(self, input_ids: Tensor, attention_mask: Tensor) -> Tokens:
        """Finds the tokens that a blend's n-grams and mean embedding read.

        Args:
            input_ids: The tokenizer's ids [batch, length].
            attention_mask: [batch, length], with 0 at padding.

        Returns:
            The tokens without the special ones, laid end to end, with each chunk as one node.

        Example:
            tokens = model.read_tokens(batch["input_ids"], batch["attention_mask"])
        """
        return cut_chunks(input_ids, attention_mask.bool(), None, self.config).tokens(self.config)

    def _encode(self, layers: list[int] | None, *inputs: Any) -> tuple[Chunks, Tensor, Tensor]:
        """Returns the chunks, their vectors [chunks, dim] and the mask [batch, chunks] of real chunks.

        The vectors are those of `layers`, joined, or of the last layer if that is None.
        """
        chunks, groups, widths, chunk_mask = self._plan(*inputs)
        if layers == []:
            return chunks, chunk_mask.new_zeros(len(chunks.input_ids), 0, dtype=self.dtype), chunk_mask
        pieces = [partial(self._encode_group, chunks, *group, layers) for group in zip(groups, widths, strict=True)]
        positions = sum(len(rows) * width for rows, width in zip(groups, widths, strict=True))
        if len(pieces) > 1 and positions > self.config.token_budget:
            vectors = run_with_replay(pieces, self.encoder)
        else:
            vectors = torch.cat([piece() for piece in pieces])
        return chunks, ungroup(vectors, groups), chunk_mask

    # The plan depends on the values in the batch, which would recompile at every step.
    @torch.compiler.disable
    def _plan(
        self, input_ids: Tensor, attention_mask: Tensor | None, token_type_ids: Tensor | None
    ) -> tuple[Chunks, list[list[int]], list[int], Tensor]:
        """Returns the chunks, their groups, each group's width, and the mask [batch, chunks] of real chunks."""
        check_input_ids(input_ids)
        token_type_ids = token_type_ids if self.takes_token_types else None
        chunks = cut_chunks(input_ids, real_tokens(input_ids, attention_mask), token_type_ids, self.config)
        lengths = chunks.attention_mask.sum(dim=1).clamp(min=1).tolist()
        if needs_single_call(self.encoder):
            groups = [list(range(len(lengths)))]
        else:
            budget = self.config.token_budget
            if input_ids.device.type == "cpu":
                budget = min(budget, _CPU_GROUP_VALUES // self.encoder.config.hidden_size)
            groups = group_by_length(lengths, budget)

        slots = int(chunks.counts.max())
        if getattr(self, "_is_replica", False):
            # DataParallel joins the replicas' outputs, so their shapes may follow only from the input's shape.
            slots = int(count_chunks(torch.tensor(input_ids.shape[1]), self.config))
        chunk_mask = torch.arange(slots, device=input_ids.device) < chunks.counts[:, None]
        return chunks, groups, [max(lengths[row] for row in rows) for rows in groups], chunk_mask

    def _encode_group(self, chunks: Chunks, rows: list[int], width: int, layers: list[int] | None) -> Tensor:
        """Returns the vectors [rows, dim] of some chunks, none longer than `width`."""
        inputs = chunks.select(rows, width)
        states = hidden_layers(self.encoder(**inputs, output_hidden_states=bool(layers), return_dict=True))
        mask = inputs["attention_mask"].bool()
        return torch.cat([read_out(states[layer], mask, self.config.chunk_pooling) for layer in layers or [-1]], dim=1)


def _by_text(vectors: Tensor, chunk_mask: Tensor) -> Tensor:
    """Returns vectors [chunks, dim] as [batch, chunks, dim], padded as chunk_mask [batch, chunks] is."""
    return vectors.new_zeros(*chunk_mask.shape, vectors.shape[1]).masked_scatter(chunk_mask[:, :, None], vectors)


class HiPoolForSequenceClassification(HiPoolPreTrainedModel):
    """Classifies documents of any length, with one label, several labels or a number for each.

    Args:
        config: The model's config.
        encoder: A loaded encoder to use. By default, one with random weights is built from `config.text_config`.
        **unknown: Any other keyword is refused by name.

    Example:
        model = HiPoolForSequenceClassification.from_encoder_pretrained("intfloat/e5-small-v2", num_labels=3)
        tokenizer = graphpool.load_tokenizer("intfloat/e5-small-v2", model.config)
        logits = model(**tokenizer(documents, padding=True, return_tensors="pt")).logits
    """

    def __init__(self, config: HiPoolConfig, encoder: PreTrainedModel | None = None, **unknown: Any) -> None:
        super().__init__(config, **unknown)
        self.num_labels = config.num_labels
        self.model = HiPoolModel(config, encoder)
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
        chunk_vectors: Tensor | None = None,
        chunk_mask: Tensor | None = None,
        output_attentions: bool | None = None,
        output_hidden_states: bool | None = None,
        output_graphs: bool = False,
    ) -> GraphClassifierOutput:
        """Classifies a batch of whole documents.

        Args:
            input_ids: The tokenizer's ids [batch, length].
            attention_mask: [batch, length], with 0 at padding.
            token_type_ids: [batch, length], for pairs of texts.
            inputs_embeds: This must be None, as the chunks are cut from the ids.
            labels: Class numbers or targets [batch], or 0/1 marks [batch, num_labels].
            chunk_vectors: In place of the ids, the result [batch, chunks, dim] of `encode_chunks`.
            chunk_mask: [batch, chunks], true for the real chunks among `chunk_vectors`.
            output_attentions: Also return each layer's cross-cluster attention.
            output_hidden_states: Also return the chunk vectors and each layer's nodes.
            output_graphs: Also return each level's adjacency matrix.

        Returns:
            The `logits` [batch, num_labels], their `loss` if there are labels, and what else was requested.

        Example:
            loss = model(**tokenizer(documents, padding=True, return_tensors="pt"), labels=torch.tensor([0, 2])).loss
        """
        # PEFT always passes inputs_embeds, as None for every method that HiPool supports.
        if inputs_embeds is not None:
            raise GraphpoolError("HiPool cuts its chunks from input_ids. Pass those instead of inputs_embeds.")
        base = self.model(
            input_ids,
            attention_mask,
            token_type_ids,
            chunk_vectors,
            chunk_mask,
            output_attentions,
            output_hidden_states,
            output_graphs,
            return_dict=True,
        )
        return classifier_output(self.classifier(base.pooler_output), labels, base, self.config)
