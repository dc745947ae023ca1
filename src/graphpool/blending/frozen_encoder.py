"""The frozen encoder of a blend, and the one vector of each text that prototypes read."""

import copy
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from ..assembly.new_model import build_model_and_tokenizer
from ..data.labelled_data import LabelledData
from ..data.texts import Example
from ..encoding.backends import TORCH, training_backend
from ..encoding.features import Features, Featurizer
from ..encoding.frozen_pass import FrozenPass
from ..encoding.layer_stack import lower_layers
from ..encoding.stored_tokens import StoredTokens, in_slices
from ..encoding.text_vectors import embedding_means
from ..families import encoder_of
from ..modeling.term_module import EMBEDDINGS, MeanSource
from ..runtime.messages import option
from ..runtime.processes import default_device
from ..settings.run_settings import Settings


class FrozenEncoder:
    """Holds an untrained model on the pretrained encoder, and runs that encoder through the cache.

    Attributes:
        model: The untrained model.
        tokenizer: Its tokenizer.
    """

    def __init__(self, data: LabelledData, settings: Settings, cache: Path) -> None:
        self._cache = cache
        self._deeper: FrozenPass | None = None
        self.model, self.tokenizer = build_model_and_tokenizer(settings, data)
        self.model.to("cpu" if settings.training.get("use_cpu") else default_device())
        self._backend = training_backend(self.model, settings.backend) if settings.use_layers else None

    @cached_property
    def frozen(self) -> FrozenPass | None:
        """The pass over the encoder's layers, or None for the fast recipe. Making it may write to the cache."""
        frozen = None
        if self._backend is not None:
            # The config still names the back end of the last pass, which a tuned encoder stays on.
            frozen = FrozenPass(self.model, self._cache, self._backend, deeper=self._deeper)
        vars(self.model.config).pop("backend", None)
        if frozen is not None and frozen.backend is not TORCH:
            self.model.config.backend = frozen.backend.name
        return frozen

    def keep_layers(self, depth: int) -> bool:
        """Leaves out the layers above `depth`, which may be 0, and returns whether this encoder allows that."""
        if depth == 0:
            self._backend = None
        else:
            shorter = lower_layers(encoder_of(self.model), depth)
            if shorter is None:
                return False
            config = copy.deepcopy(self.model.config)
            config.text_config = shorter.config
            self.model = type(self.model)._from_config(config, encoder=shorter).to(self.model.device).eval()
            self._deeper = self.frozen
        self.reload(self._cache)
        return True

    def reload(self, cache: Path) -> None:
        """Takes the encoder's weights as they are now, and keeps what it makes of them in this cache folder."""
        self._cache = cache
        vars(self).pop("frozen", None)

    @property
    def source(self) -> MeanSource:
        """Prototypes read the mean of the last layer, or of the input embeddings where no layer is run."""
        return self.frozen.layers[-1] if self.frozen else EMBEDDINGS

    def tokenize(self, examples: Iterable[Example], subject: str) -> StoredTokens:
        """Returns the features of some texts, and warns of any that are truncated. `subject` names them."""
        featurizer = Featurizer(self.tokenizer, self.model.config)
        features = StoredTokens(featurizer, examples)
        featurizer.report_truncation(subject)
        return features

    def mean_vectors(self, features: Sequence[Features], subject: str) -> Tensor:
        """Returns the mean vectors [texts, dim] that prototypes read."""
        if self.frozen is None:
            width = self.model.get_input_embeddings().weight.shape[1]
            means = [embedding_means(self.model, part) for _, part in in_slices(features)]
            return torch.cat([torch.zeros(0, width), *means])
        return self.frozen.last_layer_means(features, subject)

    def name_directions(self, label_texts: Sequence[str | None], mean_text: Callable[[], Tensor]) -> Tensor | None:
        """Returns a unit vector [labels, dim] for each label that has words, and zeros for the others.

        The result is None if no label has any. `mean_text` gives the mean vector [dim] of the texts to classify.
        """
        worded = [number for number, text in enumerate(label_texts) if text]
        if not worded:
            return None
        examples = [Example(option("labels"), text) for text in label_texts if text]
        vectors = self.mean_vectors(self.tokenize(examples, "label names"), "label names")
        # Short names lie apart from long texts, so names have a mean of their own, unless there is only one.
        mean = vectors.mean(dim=0) if len(worded) > 1 else mean_text()
        directions = torch.zeros(len(label_texts), len(mean))
        directions[worded] = F.normalize(vectors - mean, dim=1)
        return directions
