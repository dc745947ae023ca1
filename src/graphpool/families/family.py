"""Says what every family of models has to provide."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

from torch import Tensor
from transformers import PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

from ..modeling.companions import companion_files
from ..modeling.standalone_code import standalone_sources
from ..onnx.traced_parts import TracedReader


class Between(NamedTuple):
    """`tune` searches a setting in this range of numbers."""

    low: float
    high: float
    log: bool = False


class OneOf(NamedTuple):
    """`tune` chooses a setting among these values."""

    choices: list[Any]


SearchSpace = Mapping[str, Between | OneOf]
LEARNING_RATES = {
    "learning_rate": Between(1e-5, 3e-4, log=True),
    "head_learning_rate": Between(1e-4, 1e-2, log=True),
}


class TextOutputs(NamedTuple):
    """What one pass of a model gives for some texts."""

    logits: Tensor  # [texts, labels]
    vectors: Tensor  # [texts, dim]: the mean of the encoder's last layer
    columns: Tensor  # [texts, width]: what the classifier of a graph model weighs; of width 0 in any other


class Family(ABC):
    """A family is a kind of model that graphpool trains and runs."""

    name: str  # the value of `model=`
    title: str  # for messages and cards
    has_graph: bool
    reads_in_chunks: bool = False  # if true, it takes texts whole and cuts them itself; if not, they are truncated
    span_kinds: tuple[str, ...] = ("words",)  # what `explain` can score, the default first
    traced_reader: type[TracedReader]  # how `export` traces it
    # No search space changes the chunks or the tokens, so all trials share one set of inputs.
    search_space: SearchSpace
    chunking_fields: tuple[str, ...] = ()  # the config fields that say how a text is cut, and not how the graph works
    encoder_bound_fields: tuple[str, ...] = ()  # the config fields that have to suit the encoder, so they stay with it

    def graph_fields(self) -> dict[str, Any]:
        """Returns the type of each config field that is a setting, by name."""
        return {}

    def unused_fields(self, graph: Mapping[str, Any]) -> dict[str, str]:
        """Returns the config fields that have no effect beside these values of the others, each with the reason."""
        return {}

    @abstractmethod
    def build_classifier(
        self,
        encoder: str,
        download: dict[str, Any],
        encoder_config: dict[str, Any],
        attn_implementation: str | None,
        **fields: Any,
    ) -> PreTrainedModel:
        """Returns a pretrained encoder under a new head.

        `download` holds keywords of `from_pretrained`, such as `revision`, and `encoder_config` changes to the
        encoder's config. `fields` describe the labels and any graph.
        """

    @abstractmethod
    def encoder_of(self, model: PreTrainedModel) -> PreTrainedModel:
        """Returns the pretrained encoder inside a model of this family."""

    @abstractmethod
    def read_texts(self, model: PreTrainedModel, inputs: dict[str, Tensor]) -> TextOutputs:
        """Runs a model on a padded batch."""

    def token_limit(self, config: PreTrainedConfig, tokenizer: PreTrainedTokenizerBase) -> int:
        """Returns the most tokens of a text that a model reads. Without a limit, that is a huge number."""
        return tokenizer.model_max_length

    def code_files(self) -> list[str]:
        """Returns the names of the Python files that let a checkpoint load where graphpool is not installed."""
        return []

    def companion_files(self) -> dict[str, str]:
        """Returns the content, by name, of the files with which other software loads a checkpoint."""
        return {}


class GraphFamily(Family):
    """The classes of such a family are graphpool's own. Its name is also their `model_type`."""

    has_graph = True
    config_class: Any
    base_class: Any  # the encoder and the graph, without a classifier
    classifier_class: Any

    def graph_fields(self) -> dict[str, Any]:
        options = self.config_class.graph_options()
        return {field.name: field.type for field in dataclasses.fields(self.config_class) if field.name in options}

    def build_classifier(
        self,
        encoder: str,
        download: dict[str, Any],
        encoder_config: dict[str, Any],
        attn_implementation: str | None,
        **fields: Any,
    ) -> PreTrainedModel:
        return self.classifier_class.from_encoder_pretrained(
            encoder, attn_implementation=attn_implementation, text_config=encoder_config, **download, **fields
        )

    def encoder_of(self, model: PreTrainedModel) -> PreTrainedModel:
        return model.base_model.encoder

    def read_texts(self, model: PreTrainedModel, inputs: dict[str, Tensor]) -> TextOutputs:
        output = model.base_model(**inputs, return_dict=True)
        vectors = self.text_vectors(model, inputs, output)
        return TextOutputs(model.classifier(output.pooler_output), vectors, output.pooler_output)

    @abstractmethod
    def text_vectors(self, model: PreTrainedModel, inputs: dict[str, Tensor], output: Any) -> Tensor:
        """Returns the mean [texts, dim] of the encoder's last layer, from the base model's output for a batch."""

    def code_files(self) -> list[str]:
        return list(standalone_sources(self.name))

    def companion_files(self) -> dict[str, str]:
        return companion_files(self.name)
