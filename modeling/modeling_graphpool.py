"""What the VISPool and HiPool models share: building from an encoder, loading and saving."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from transformers import PreTrainedConfig, PreTrainedModel
from transformers import initialization as init

from ..configuration.configuration_graphpool import GraphpoolConfig
from ..configuration.encoder_code import trust_with_checkpoint, trusted_code
from ..configuration.errors import GraphpoolError
from .blend_head import BlendHead
from .classification import forget_labels
from .companions import companion_files, share_weights
from .encoders import has_summary_token, is_decoder, load_encoder, load_encoder_config, runs_own_code
from .graph_layers import GraphConvolution
from .standalone_code import auto_map, standalone_sources

_DOWNLOAD_KEYWORDS = (
    "cache_dir",
    "force_download",
    "local_files_only",
    "revision",
    "subfolder",
    "token",
    "trust_remote_code",
)


class GraphpoolPreTrainedModel(PreTrainedModel):
    """Has an encoder at `model.encoder`, a graph at `model.pre_classifier` and, in a classifier, `classifier`."""

    family: ClassVar[str]  # how the names of its classes begin
    pooling_field: ClassVar[str]  # the config field that says how token vectors become one
    base_model_prefix = "model"
    supports_gradient_checkpointing = True
    # The loss is a mean over the batch, so Trainer must divide it by the accumulation steps.
    accepts_loss_kwargs = False
    # Attention is the encoder's business, and it checks what it supports.
    _supports_sdpa = True
    _supports_flash_attn = True
    _supports_flex_attn = True

    def __init__(self, config: GraphpoolConfig, **unknown: Any) -> None:
        # from_pretrained hands over the keywords that the config did not take, and validates none that it did.
        config.reject_unknown_options(unknown)
        config.validate()
        super().__init__(config)
        # transformers guesses this from the class name, which a subclass changes.
        self.loss_type = "ForSequenceClassification"

    @classmethod
    def from_encoder_pretrained(
        cls,
        encoder: str | os.PathLike[str],
        *,
        dtype: torch.dtype | str = torch.float32,
        attn_implementation: str | None = None,
        **options: Any,
    ) -> Self:
        """Puts a new, untrained graph on a pretrained encoder.

        Args:
            encoder: A Hub id or a folder.
            dtype: The type of the weights; "auto" keeps the encoder's.
            attn_implementation: The encoder's attention, as in `from_pretrained`.
            **options: Fields of the config, such as `num_labels`, and download keywords, such as `revision` and
                `trust_remote_code`. `text_config` takes a dict of changes to the encoder's config.

        Returns:
            The model, in evaluation mode.

        Example:
            model = HiPoolForSequenceClassification.from_encoder_pretrained("intfloat/e5-small-v2", num_labels=3)
        """
        name = os.fspath(encoder)
        download = {key: options.pop(key) for key in _DOWNLOAD_KEYWORDS if key in options}
        changes = options.pop("text_config", {})
        cls.config_class.reject_unknown_options(options)
        text_config = load_encoder_config(name, changes, **download)
        # Built before the weights load, so that a bad option fails at once.
        config = cls.config_for(name, text_config, download, **options)
        loaded = load_encoder(name, text_config, dtype=dtype, attn_implementation=attn_implementation, **download)
        config.text_config = loaded.config
        model = cls._from_config(config, encoder=loaded, dtype=loaded.dtype)
        # Code that could not be saved is refused now, and not after training.
        model._code_files()
        return model.eval()

    @classmethod
    def config_for(cls, encoder: str, text_config: PreTrainedConfig, download: dict[str, Any], **options: Any) -> Any:
        """Makes the config of a new graph on an encoder, without loading any weights.

        Args:
            encoder: The encoder's Hub id or folder.
            text_config: The encoder's config.
            download: Keywords for loading the encoder's tokenizer, such as `revision`.
            **options: Fields of the config.

        Returns:
            The config, with the pooling and the special tokens that suit the encoder.

        Example:
            name = "intfloat/e5-small-v2"
            config = HiPoolModel.config_for(name, AutoConfig.from_pretrained(name), {}, chunk_length=128)
        """
        if not has_summary_token(text_config):
            options.setdefault(cls.pooling_field, "mean")
        if is_decoder(text_config) and options[cls.pooling_field] == "cls":
            raise GraphpoolError(
                f"A decoder's first token sees no other, so {cls.pooling_field}='cls' would not do. Choose 'mean'."
            )
        return cls.config_class(text_config=text_config, **cls._complete_options(encoder, download, options))

    @classmethod
    def _complete_options(cls, encoder: str, download: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
        """Adds the config fields that follow from the encoder's files."""
        return options

    @classmethod
    def from_pretrained(cls, *args: Any, output_loading_info: bool = False, **kwargs: Any) -> Any:
        """Loads a checkpoint as any transformers model does, but refuses one that would leave the encoder random.

        Args:
            *args: The checkpoint's Hub id or folder.
            output_loading_info: Also return transformers' report of missing and unused weights.
            **kwargs: Keywords of transformers' `from_pretrained`, and fields of the config to change.

        Returns:
            The model, or the model and the report.

        Example:
            model = HiPoolForSequenceClassification.from_pretrained("my-model")
        """
        text_config = getattr(kwargs.get("config"), "text_config", None)
        if args and text_config is not None and runs_own_code(text_config):
            # transformers may have imported the config's class from another copy of these files.
            trust_with_checkpoint(args[0], text_config.encoder_code, kwargs)
        model, report = super().from_pretrained(*args, output_loading_info=True, **kwargs)
        missing = sorted(key for key in report["missing_keys"] if key.removeprefix("model.").startswith("encoder."))
        if missing:
            raise GraphpoolError(
                f"{model.name_or_path} lacks {len(missing)} of the encoder's weights, such as {missing[0]}. If it is "
                "a bare encoder, call from_encoder_pretrained; otherwise the checkpoint is damaged."
            )
        new_weights = {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}
        if "classifier.weight" in new_weights:
            forget_labels(model.config)
        return (model, report) if output_loading_info else model

    def save_pretrained(
        self, save_directory: str | os.PathLike[str], is_main_process: bool = True, *args: Any, **kwargs: Any
    ) -> None:
        """Saves as any transformers model does, with the code that loads the checkpoint without graphpool.

        Args:
            save_directory: The folder to write to.
            is_main_process: Of several processes, pass True in only one.
            *args: Further arguments of transformers' `save_pretrained`.
            **kwargs: Its keywords, such as `push_to_hub`.

        Example:
            model.save_pretrained("my-model")
        """
        directory = Path(save_directory)
        self.config.auto_map = auto_map(self.config.model_type, self.family)
        if self.should_save_on_this_rank(is_main_process):
            directory.mkdir(parents=True, exist_ok=True)
            for name, source in self._code_files().items():
                (directory / name).write_text(source, encoding="utf-8")
            # A user may have files of these names.
            for name, content in companion_files(self.config.model_type).items():
                if not (directory / name).exists():
                    (directory / name).write_bytes(content.encode())
        # Trainer resumes by plain load_state_dict, which would skip an encoder saved under its older key names.
        kwargs.setdefault("save_original_format", False)
        super().save_pretrained(save_directory, is_main_process, *args, **kwargs)
        if self.should_save_on_this_rank(is_main_process):
            share_weights(directory, "model*.safetensors")

    def _unused_modules(self) -> set[str]:
        """Names modules that a model with this config never calls, in training or in prediction."""
        # This one serves only to put a new graph on an encoder.
        unused = {"tokenization"}
        if not runs_own_code(self.config.text_config):
            unused.add("encoder_code")
        shape = self.config.blend_shape
        if shape is None:
            return unused | {"blend_head", "node_layout", "term_module"}
        if not shape.node_layers:
            unused |= {"hipool_head", "vispool_head", "cluster_pooling", "graph_layers"}
        if not shape.attention:
            unused.add("label_attention")
        if not shape.buckets:
            unused.add("token_terms")
        if not shape.further_terms:
            unused.add("prototypes")
        return unused

    def _code_files(self) -> dict[str, str]:
        """Returns the source of each Python file that the checkpoint needs, by file name."""
        ours = standalone_sources(self.config.model_type, self._unused_modules())
        if not runs_own_code(self.config.text_config):
            return ours
        theirs = trusted_code(self.config.text_config.encoder_code).sources()
        clashes = sorted(theirs.keys() & {*ours, *companion_files(self.config.model_type)})
        if clashes:
            raise GraphpoolError(f"The encoder's code and graphpool's both have {clashes[0]}. Rename it in a copy.")
        return ours | theirs

    def _get_files_timestamps(self, working_dir: str | os.PathLike[str]) -> dict[str, float]:
        # save_pretrained(push_to_hub=True) uploads only files that are not in this list, and the code is written first.
        code = self._code_files() | companion_files(self.config.model_type)
        return {name: time for name, time in super()._get_files_timestamps(working_dir).items() if name not in code}

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """Does nothing, as `save_pretrained` always writes the code and the whole `auto_map`.

        Args:
            auto_class: It is ignored.

        Example:
            HiPoolModel.register_for_auto_class()
        """

    def _set_gradient_checkpointing(
        self, enable: bool = True, gradient_checkpointing_func: Any = checkpoint, **kwargs: Any
    ) -> None:
        # The reentrant kind gives the same gradients, but cannot run inside a replay.
        super()._set_gradient_checkpointing(enable, partial(gradient_checkpointing_func, use_reentrant=False), **kwargs)

    def get_input_embeddings(self) -> nn.Module:
        """Gives access to the encoder's table of token vectors.

        Returns:
            The module from token ids to vectors.

        Example:
            vocabulary, width = model.get_input_embeddings().weight.shape
        """
        return self.base_model.encoder.get_input_embeddings()

    def set_input_embeddings(self, value: nn.Module) -> None:
        """Replaces the encoder's table of token vectors.

        Args:
            value: A module from token ids to vectors of the same width.

        Example:
            model.set_input_embeddings(torch.nn.Embedding(40_000, 384))
        """
        self.base_model.encoder.set_input_embeddings(value)

    @torch.no_grad()
    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, GraphConvolution):
            for parameter in module.parameters(recurse=False):
                if parameter.ndim == 2:
                    init.xavier_uniform_(parameter)
                else:
                    init.zeros_(parameter)
        else:
            super()._init_weights(module)


def build_head(config: GraphpoolConfig, build_graph: Callable[[int], Any], encoder: Any) -> Any:
    """Returns the blend that the config describes, or else the graph on the encoder's last layer."""
    shape = config.blend_shape
    if shape is None:
        return build_graph(encoder.config.hidden_size)
    return BlendHead(shape, build_graph, encoder)


def real_tokens(tokens: Tensor, attention_mask: Tensor | None) -> Tensor:
    """Returns booleans [batch, length] for tokens [batch, length, ...] and any attention_mask [batch, length]."""
    if attention_mask is None:
        return tokens.new_ones(tokens.shape[:2], dtype=torch.bool)
    if attention_mask.shape != tokens.shape[:2]:
        raise GraphpoolError(
            f"attention_mask must be [batch, length] = {list(tokens.shape[:2])}, not {list(attention_mask.shape)}."
        )
    return attention_mask.bool()


def check_input_ids(input_ids: Tensor) -> None:
    """Refuses ids that are not a batch [batch, length] of whole texts."""
    if input_ids.ndim != 2 or len(input_ids) == 0:
        raise GraphpoolError(
            f"input_ids must be [batch, length], not {list(input_ids.shape)}. Pass the tokenizer's output for whole "
            "texts, with padding=True and return_tensors='pt'."
        )
