"""Graph pooling on any Hugging Face text encoder. Importing registers the model types "vispool" and "hipool"."""

from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification

from .configuration.configuration_hipool import HiPoolConfig
from .configuration.configuration_vispool import VISPoolConfig
from .configuration.errors import GraphpoolError
from .modeling.modeling_hipool import HiPoolForSequenceClassification, HiPoolModel
from .modeling.modeling_vispool import VISPoolForSequenceClassification, VISPoolModel
from .modeling.tokenization import load_tokenizer
from .modeling.visibility import visibility_graph

__all__ = [
    "GraphpoolError",
    "HiPoolConfig",
    "HiPoolForSequenceClassification",
    "HiPoolModel",
    "VISPoolConfig",
    "VISPoolForSequenceClassification",
    "VISPoolModel",
    "load_tokenizer",
    "visibility_graph",
]

for _config, _model, _classifier in (
    (VISPoolConfig, VISPoolModel, VISPoolForSequenceClassification),
    (HiPoolConfig, HiPoolModel, HiPoolForSequenceClassification),
):
    # exist_ok: a checkpoint's own code may have registered the type already, and the installed classes replace it.
    AutoConfig.register(_config.model_type, _config, exist_ok=True)
    AutoModel.register(_config, _model, exist_ok=True)
    AutoModelForSequenceClassification.register(_config, _classifier, exist_ok=True)
