"""What the VISPool and HiPool configs share."""

# No `from __future__ import annotations` in this folder: it turns off the type checks of @strict.
import dataclasses
import difflib
from collections.abc import Iterable
from typing import Any, ClassVar, Self

from huggingface_hub.dataclasses import strict
from transformers import CONFIG_MAPPING, AutoConfig, PreTrainedConfig

from .encoder_code import trust_with_checkpoint, trusted_code
from .errors import GraphpoolError, reject_unknown

# The newest that this code reads. A checkpoint states 1 unless it needs more, so that older releases load it.
FORMAT_VERSION = 3


@dataclasses.dataclass
class BlendShape:
    """The terms that a blend has beside its graph, and their sizes. Layers count from 1."""

    outputs: int
    # The layers that the graph and label attention read. A blend without a graph has none.
    node_layers: list[int] = dataclasses.field(default_factory=list)
    attention: bool = False
    mean_layers: list[int] = dataclasses.field(default_factory=list)
    embeddings: bool = False
    buckets: int = 0  # 0 without n-grams
    ngram_rows: int = 0
    fast_path: bool = False  # whether the terms that need no layer also have weights for when they stand alone
    # The fields of any other term, by its module's name. A term that reads mean vectors lists them there too, as
    # "mean_layers" and "embeddings".
    further_terms: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)

    @property
    def averaged_layers(self) -> list[int]:
        """The layers whose mean over the text some term reads."""
        layers = set(self.mean_layers)
        for fields in self.further_terms.values():
            layers.update(fields.get("mean_layers", ()))
        return sorted(layers)

    @property
    def reads_embeddings(self) -> bool:
        """This is true if some term reads the text's mean input embedding."""
        return self.embeddings or any(fields.get("embeddings") for fields in self.further_terms.values())

    @property
    def layers(self) -> list[int]:
        """All the layers that some term reads."""
        return sorted({*self.node_layers, *self.averaged_layers})

    def as_config(self) -> dict[str, Any]:
        """Returns the value of a config's field `blend`."""
        fields = dataclasses.asdict(self)
        if not self.further_terms:
            # Code that reads format 2 does not know this field.
            del fields["further_terms"]
        return fields


def _check_format_version(version: int) -> None:
    if version > FORMAT_VERSION:
        raise GraphpoolError(
            f"This checkpoint has format_version {version}, but this graphpool reads up to {FORMAT_VERSION}. "
            "Upgrade graphpool to load it."
        )


@strict
class GraphpoolConfig(PreTrainedConfig):
    """Holds an encoder's config, nested as `text_config`, and the options that both graph heads have."""

    sub_configs: ClassVar[dict[str, type]] = {"text_config": AutoConfig}
    keys_to_ignore_at_inference: ClassVar[list[str]] = ["hidden_states", "attentions", "graphs"]

    text_config: dict | PreTrainedConfig | None = None
    format_version: int = 1
    # The fields of a BlendShape, in a model that `graphpool.train` fitted as a blend.
    blend: dict | None = None
    graph_hidden_size: int = 128
    graph_dropout: float | int = 0.1
    layer_norm: bool = True
    skip_connection: bool = False

    def __post_init__(self, **kwargs: Any) -> None:
        # A saved config may carry any attribute that a script put on it.
        if self.transformers_version is None:
            self._reject_misspelt(kwargs)
        if not isinstance(self.text_config, PreTrainedConfig):
            self.text_config = self._build_text_config(dict(self.text_config or {"model_type": "bert"}))
        if self.blend is not None:
            self.format_version = max(self.format_version, 2)
        if hasattr(self.text_config, "encoder_code"):
            # Code that reads an earlier format would build a stock encoder in its place.
            self.format_version = max(self.format_version, 3)
        encoder_attention = getattr(self.text_config, "_attn_implementation", None)
        if kwargs.get("attn_implementation") is None:
            kwargs["attn_implementation"] = {"text_config": encoder_attention}
        super().__post_init__(**kwargs)
        if getattr(self, "label2id", None) is None:
            self.label2id = {name: index for index, name in self.id2label.items()}

    @property
    def blend_shape(self) -> BlendShape | None:
        """Describes the terms of a blend.

        Returns:
            The shape, or None for a model that is not a blend.

        Example:
            layers_read = predictor.model.config.blend_shape.layers
        """
        return None if self.blend is None else BlendShape(**self.blend)

    @staticmethod
    def _build_text_config(fields: dict[str, Any]) -> PreTrainedConfig:
        model_type = fields.pop("model_type", None)
        if "encoder_code" in fields:
            return trusted_code(fields["encoder_code"]).config_class(**fields)
        if model_type not in CONFIG_MAPPING:
            raise GraphpoolError(
                f"text_config has model_type {model_type!r}, which this transformers does not know. "
                "Upgrade transformers, or register the encoder with AutoConfig and AutoModel."
            )
        return CONFIG_MAPPING[model_type](**fields)

    @classmethod
    def _get_config_dict(cls, pretrained_model_name_or_path: Any, **kwargs: Any) -> Any:
        fields, unused = super()._get_config_dict(pretrained_model_name_or_path, **kwargs)
        encoder_code = (fields.get("text_config") or {}).get("encoder_code")
        if encoder_code:
            trust_with_checkpoint(pretrained_model_name_or_path, encoder_code, kwargs)
        return fields, unused

    @classmethod
    def graph_options(cls) -> list[str]:
        """Lists the fields that choose the model's behaviour.

        Returns:
            Their names, without those that every config of transformers has.

        Example:
            "chunk_length" in HiPoolConfig.graph_options()
        """
        inherited = {field.name for field in dataclasses.fields(PreTrainedConfig)}
        inherited |= {"text_config", "format_version", "blend"}
        return [field.name for field in dataclasses.fields(cls) if field.name not in inherited]

    @classmethod
    def reject_unknown_options(cls, names: Iterable[str]) -> None:
        """Refuses keywords that transformers would store without a word.

        Args:
            names: The keywords that a caller gave.

        Example:
            HiPoolConfig.reject_unknown_options(["chunk_length", "num_labels"])
        """
        common = ["num_labels", "id2label", "label2id", "problem_type", "return_dict", "finetuning_task"]
        reject_unknown(names, [*cls.graph_options(), *common, "output_hidden_states"], cls.__name__)

    @classmethod
    def _reject_misspelt(cls, names: Iterable[str]) -> None:
        # Scripts put attributes of their own on configs, so only near misses count as mistakes here.
        options = cls.graph_options()
        near_misses = [name for name in names if difflib.get_close_matches(name, options, cutoff=0.8)]
        reject_unknown(near_misses, options, cls.__name__)

    @classmethod
    def from_dict(cls, config_dict: dict[str, Any], **kwargs: Any) -> Self:
        """Builds a config as transformers does, but refuses one of another model or of a newer format.

        Args:
            config_dict: The content of a config.json.
            **kwargs: Fields to change.

        Returns:
            The config.

        Example:
            shorter = HiPoolConfig.from_dict(config.to_dict(), max_chunks=8)
        """
        found = config_dict.get("model_type", cls.model_type)
        if found != cls.model_type:
            if "format_version" in config_dict:
                fix = "Load it with AutoModelForSequenceClassification."
            else:
                fix = "To put a new graph on an encoder, call from_encoder_pretrained instead of from_pretrained."
            raise GraphpoolError(f"This is a {found!r} checkpoint, not a {cls.model_type!r} one. {fix}")
        # First, because a newer format may hold values that fail the other checks.
        _check_format_version(config_dict.get("format_version", FORMAT_VERSION))
        cls._reject_misspelt(kwargs)
        return super().from_dict(config_dict, **kwargs)

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """Does nothing, as the model writes the code and the whole `auto_map` with every checkpoint.

        Args:
            auto_class: It is ignored.

        Example:
            HiPoolConfig.register_for_auto_class()
        """

    def _require_at_least(self, minimum: int, *names: str) -> None:
        for name in names:
            value = getattr(self, name)
            if value is not None and (isinstance(value, bool) or value < minimum):
                raise GraphpoolError(f"{name} must be a whole number of at least {minimum}, not {value}.")

    def validate_shared_options(self) -> None:
        """Refuses a bad value of an option that both graph heads have. `validate` calls this.

        Example:
            config.validate_shared_options()
        """
        _check_format_version(self.format_version)
        self._require_at_least(2, "graph_hidden_size")
        if not 0 <= self.graph_dropout < 1:
            raise GraphpoolError(f"graph_dropout must be at least 0 and below 1, not {self.graph_dropout}.")
