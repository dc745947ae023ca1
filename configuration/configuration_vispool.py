"""The VISPool config."""

from typing import Literal

from huggingface_hub.dataclasses import strict

from .configuration_graphpool import GraphpoolConfig


@strict
class VISPoolConfig(GraphpoolConfig):
    """Holds the options of VISPool, which is a graph convolution over the visibility graph of a text's tokens.

    Args:
        text_config: The encoder's config.
        criterion: When a token blocks the view between two others.
        penetrable_limit: How many blocking tokens an edge may pass through.
        directed: Let each token read from later tokens only.
        edge_weight: What an edge weighs; 1 for "none".
        normalization: "symmetric" adds self-loops and divides by the square roots of the degrees.
        graph_hidden_size: Width of the first graph layer. The second is half as wide.
        graph_dropout: Dropout after each graph layer.
        layer_norm: Apply LayerNorm in each graph layer.
        readout: How the token nodes become one vector.
        skip_connection: Join the same readout of the encoder's token vectors to that vector.
        format_version: The format of the checkpoint. graphpool sets it.
        blend: The terms beside the graph, in a model that `graphpool.train` fitted as a blend. graphpool sets it.

    The fields that every config of transformers has, such as `num_labels`, also apply.

    Example:
        config = VISPoolConfig(text_config=AutoConfig.from_pretrained("intfloat/e5-small-v2"), penetrable_limit=3)
    """

    model_type = "vispool"

    criterion: Literal["natural", "horizontal"] = "natural"
    penetrable_limit: int = 0
    directed: bool = False
    edge_weight: Literal["none", "cosine", "distance", "inverse_time"] = "none"
    normalization: Literal["none", "symmetric"] = "none"
    readout: Literal["cls", "mean", "max"] = "cls"

    def validate_visibility(self) -> None:
        """Refuses a negative `penetrable_limit`. `validate` calls this.

        Example:
            config.validate_visibility()
        """
        self._require_at_least(0, "penetrable_limit")
