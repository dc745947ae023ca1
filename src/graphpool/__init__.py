"""Graph pooling on any Hugging Face text encoder. Importing registers the model types "vispool" and "hipool"."""

import importlib
import os
from typing import TYPE_CHECKING, Any

# ONNX Runtime reports its use to Microsoft unless this is set before it loads, so it comes before any other import.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification

from .configuration.configuration_hipool import HiPoolConfig
from .configuration.configuration_vispool import VISPoolConfig
from .configuration.errors import GraphpoolError
from .modeling.modeling_hipool import HiPoolForSequenceClassification, HiPoolModel
from .modeling.modeling_vispool import VISPoolForSequenceClassification, VISPoolModel
from .modeling.tokenization import load_tokenizer
from .modeling.visibility import visibility_graph

if TYPE_CHECKING:
    from .api import audit, compare, init, suggest, train, tune
    from .data.loading import load_data
    from .evaluation.evaluate_modules import load_metric
    from .experiments.comparison_table import Comparison
    from .explanations.evidence import Explanation
    from .explanations.spans import Span
    from .finetuning.graph_plot import GraphPlotCallback
    from .predictor import Predictor, explain
    from .results import (
        AuditRecord,
        DataSummary,
        Embeddings,
        ExplanationRecord,
        LabelChange,
        MetricChange,
        ModelChange,
        Prediction,
        Quotation,
        Records,
        Scores,
        Search,
        SpanRecord,
        Suggestion,
    )
    from .serving.listening import serve

__all__ = [
    "AuditRecord",
    "Comparison",
    "DataSummary",
    "Embeddings",
    "Explanation",
    "ExplanationRecord",
    "GraphPlotCallback",
    "GraphpoolError",
    "HiPoolConfig",
    "HiPoolForSequenceClassification",
    "HiPoolModel",
    "LabelChange",
    "MetricChange",
    "ModelChange",
    "Prediction",
    "Predictor",
    "Quotation",
    "Records",
    "Scores",
    "Search",
    "Span",
    "SpanRecord",
    "Suggestion",
    "VISPoolConfig",
    "VISPoolForSequenceClassification",
    "VISPoolModel",
    "audit",
    "compare",
    "explain",
    "init",
    "load_data",
    "load_metric",
    "load_tokenizer",
    "serve",
    "suggest",
    "train",
    "tune",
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

# These pull in datasets, scikit-learn and more, which a script that only runs a model should not wait for.
_LOADED_ON_FIRST_USE = {
    "GraphPlotCallback": ".finetuning.graph_plot",
    "explain": ".predictor",
    "Predictor": ".predictor",
    **dict.fromkeys(("train", "compare", "tune", "audit", "suggest", "init"), ".api"),
    "serve": ".serving.listening",
    "load_data": ".data.loading",
    "load_metric": ".evaluation.evaluate_modules",
    "Comparison": ".experiments.comparison_table",
    "Explanation": ".explanations.evidence",
    "Span": ".explanations.spans",
    "AuditRecord": ".results",
    "DataSummary": ".results",
    "Embeddings": ".results",
    "ExplanationRecord": ".results",
    "LabelChange": ".results",
    "MetricChange": ".results",
    "ModelChange": ".results",
    "Prediction": ".results",
    "Quotation": ".results",
    "Records": ".results",
    "Scores": ".results",
    "Search": ".results",
    "SpanRecord": ".results",
    "Suggestion": ".results",
}


def __dir__() -> list[str]:
    return [*__all__, "estimators"]


def __getattr__(name: str) -> Any:
    if name == "estimators":
        return importlib.import_module(".estimators", __name__)
    if name not in _LOADED_ON_FIRST_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_LOADED_ON_FIRST_USE[name], __name__), name)
