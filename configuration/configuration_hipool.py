"""The HiPool config."""

from typing import Any, Literal

from huggingface_hub.dataclasses import strict

from .configuration_graphpool import GraphpoolConfig
from .errors import GraphpoolError


@strict
class HiPoolConfig(GraphpoolConfig):
    """Holds the options of HiPool, which is hierarchical graph pooling over a document's chunks.

    Args:
        text_config: The encoder's config.
        chunk_length: Tokens in a chunk, special tokens included.
        chunk_overlap: Tokens that neighbouring chunks share; half of `chunk_length` when not given.
        max_chunks: Read only the first so many chunks. By default every token is read.
        chunk_prefix_ids: Special tokens that open each chunk. `from_encoder_pretrained` asks the tokenizer.
        chunk_suffix_ids: Special tokens that close each chunk, likewise.
        chunk_pooling: How a chunk's token vectors become its node: the first, their mean, or the last.
        token_budget: Most positions in one encoder call. It bounds memory and does not change predictions.
        hierarchy: The layers over the chunk nodes.
        adjacency: Which chunks are joined, for the hierarchies "hipool", "gcn" and "gat".
        cross_attention: How a cluster reads the nodes outside it, for the hierarchy "hipool".
        pool_stride: Clusters start this many nodes apart and are twice as long, for the hierarchy "hipool".
        num_graph_layers: Layers in the hierarchy.
        graph_hidden_size: Width of each layer.
        graph_dropout: Dropout in each layer.
        layer_norm: Apply LayerNorm in each layer.
        readout: How the last layer's nodes become one vector.
        skip_connection: Join the mean of the chunk vectors to that vector.
        format_version: The format of the checkpoint. graphpool sets it.
        blend: The terms beside the graph, in a model that `graphpool.train` fitted as a blend. graphpool sets it.

    The fields that every config of transformers has, such as `num_labels`, also apply.

    Example:
        config = HiPoolConfig(text_config=AutoConfig.from_pretrained("intfloat/e5-small-v2"), chunk_length=128)
    """

    model_type = "hipool"

    chunk_length: int = 300
    chunk_overlap: int | None = None
    max_chunks: int | None = None
    chunk_prefix_ids: list[int] | None = None
    chunk_suffix_ids: list[int] | None = None
    chunk_pooling: Literal["cls", "mean", "last"] = "cls"
    token_budget: int = 4096
    hierarchy: Literal["hipool", "gcn", "gat", "cnn", "transformer", "none"] = "hipool"
    adjacency: Literal["chain", "complete", "bigbird", "visibility"] = "chain"
    cross_attention: Literal["softmax", "linear", "none"] = "softmax"
    pool_stride: int = 2
    num_graph_layers: int = 2
    readout: Literal["sum", "mean", "max", "std", "pna"] = "sum"

    def __post_init__(self, **kwargs: Any) -> None:
        if self.chunk_overlap is None:
            self.chunk_overlap = self.chunk_length // 2
        if self.chunk_pooling == "last":
            self.format_version = max(self.format_version, 2)
        super().__post_init__(**kwargs)

    @property
    def chunk_capacity(self) -> int:
        """Counts the tokens of a text that fit between a chunk's special tokens.

        Returns:
            `chunk_length`, less the special tokens.

        Example:
            is_one_chunk = len(tokenizer.tokenize(text)) <= config.chunk_capacity
        """
        return self.chunk_length - len(self.chunk_prefix_ids or ()) - len(self.chunk_suffix_ids or ())

    @property
    def chunk_stride(self) -> int:
        """Counts the tokens from the start of one chunk to the start of the next.

        Returns:
            `chunk_capacity`, less the overlap.

        Example:
            third_chunk_start = 2 * config.chunk_stride
        """
        overlap = self.chunk_length // 2 if self.chunk_overlap is None else self.chunk_overlap
        return self.chunk_capacity - overlap

    def validate_chunks(self) -> None:
        """Refuses chunks that would not advance through a text. `validate` calls this.

        Example:
            config.validate_chunks()
        """
        self._require_at_least(1, "chunk_length", "max_chunks", "token_budget")
        self._require_at_least(0, "chunk_overlap")
        if self.chunk_stride < 1:
            raise GraphpoolError(
                f"A chunk of {self.chunk_length} tokens holds {max(self.chunk_capacity, 0)} beside its special "
                f"tokens, so with chunk_overlap={self.chunk_overlap} it would never advance. "
                "Lower chunk_overlap or raise chunk_length."
            )

    def validate_hierarchy(self) -> None:
        """Refuses a hierarchy that cannot be built, or a graph that it would ignore. `validate` calls this.

        Example:
            config.validate_hierarchy()
        """
        self._require_at_least(1, "pool_stride", "num_graph_layers")
        if self.adjacency != "chain" and self.hierarchy not in ("hipool", "gcn", "gat"):
            raise GraphpoolError(
                f"hierarchy={self.hierarchy!r} uses no graph, so adjacency={self.adjacency!r} would do nothing. "
                "Leave adjacency out, or choose the hierarchy 'hipool', 'gcn' or 'gat'."
            )
