"""What other software needs to load a checkpoint: some small files, and the right to read the weights."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

_HANDLER = '''"""Runs this checkpoint on Hugging Face Inference Endpoints."""

import torch
from transformers import pipeline


class EndpointHandler:
    def __init__(self, path=""):
        device = "cuda" if torch.cuda.is_available() else "cpu"
        self.classify = pipeline("text-classification", model=str(path), device=device, trust_remote_code=True)

    def __call__(self, data):
        """For each text of "inputs", its labels with the best first."""
        inputs, config = data["inputs"], self.classify.model.config
        options = {"top_k": None, "truncation": True} | (data.get("parameters") or {})
        for name in ("min_accuracy", "min_recall", "max_novelty"):
            if name in options or name in data:
                raise ValueError(f"{name} needs graphpool serve. This handler cannot mark answers for review.")
        answers = self.classify(inputs if isinstance(inputs, list) else [inputs], **options)
        gives_probabilities = options.get("function_to_apply") in (None, "sigmoid")
        if config.problem_type == "multi_label_classification" and gives_probabilities:
            thresholds = getattr(config, "label_thresholds", None) or [0.5] * config.num_labels
            for entry in (entry for entries in answers for entry in entries):
                entry["predicted"] = entry["score"] >= thresholds[config.label2id[entry["label"]]]
        return answers
'''
_MODULES = [{"idx": 0, "name": "0", "path": "", "type": "sentence_transformers.base.modules.transformer.Transformer"}]
# By default, sentence-transformers would average HiPool's padded chunks under the mask of the tokens.
_EMBEDDING = {
    "transformer_task": "feature-extraction",
    "modality_config": {"text": {"method": "embed", "method_output_name": None}},
    "module_output_name": "sentence_embedding",
}


def companion_files(model_type: str) -> dict[str, str]:
    """Returns the content of each file, by name."""
    files = {"handler.py": _HANDLER, "requirements.txt": "torch>=2.9.1\ntransformers>=5.17,<6\n"}
    if model_type == "hipool":
        files |= {"modules.json": json.dumps(_MODULES), "sentence_bert_config.json": json.dumps(_EMBEDDING)}
    return files


def share_weights(folder: Path, pattern: str) -> None:
    """Gives the files of weights that match a pattern the permissions of config.json, which follow the umask.

    safetensors writes files that only their owner can read, and a server often runs as another user.
    """
    for path in folder.glob(pattern):
        # Some file systems have no permissions.
        with suppress(OSError):
            shutil.copymode(folder / "config.json", path)
