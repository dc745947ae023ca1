"""Trains low-rank adapters inside an ordinary model, and loads those that PEFT saved."""

from pathlib import Path
from types import ModuleType

from safetensors.torch import load
from transformers import AutoConfig, AutoModelForSequenceClassification, PreTrainedModel
from transformers.utils import cached_file

from ..configuration.errors import GraphpoolError
from ..families import encoder_of
from ..modeling.classification import forget_labels

# A name that starts with one of these is a path, and cannot be a Hub id.
_PATH_STARTS = (".", "/", "\\", "~")


def _peft() -> ModuleType:
    """Returns the module peft, which is an extra."""
    try:
        import peft
    except ImportError as error:
        raise GraphpoolError("LoRA needs graphpool's extra, peft. Run: pip install peft") from error
    return peft


def add_lora(model: PreTrainedModel, rank: int) -> None:
    """Puts adapters into the encoder's linear layers, and freezes the encoder's own weights."""
    config = _peft().LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear")
    _peft().inject_adapter_in_model(config, encoder_of(model))


def merge_lora(model: PreTrainedModel, weights: Path) -> PreTrainedModel:
    """Loads a file of weights into a model that has adapters, and returns the model with those merged away."""
    model.load_state_dict(load(weights.read_bytes()), strict=False)
    for name, module in list(model.named_modules()):
        if isinstance(module, _peft().tuners.lora.LoraLayer):
            module.merge()
            model.set_submodule(name, module.get_base_layer())
    return model


def load_adapted(name: str) -> tuple[PreTrainedModel, str]:
    """Returns the saved adapter `name` merged into its base model, and the name of that base."""
    peft = _peft()
    base = peft.PeftConfig.from_pretrained(name).base_model_name_or_path
    if not base or (base.startswith(_PATH_STARTS) and not Path(base).exists()):
        raise GraphpoolError(
            f"The adapter {name} was trained on {base or 'an unsaved model'}, which is not there. "
            "Put its folder or Hub id in adapter_config.json, as base_model_name_or_path."
        )
    weights = load(Path(cached_file(name, "adapter_model.safetensors")).read_bytes())
    # The adapter's classifier sets the number of labels, which may differ from that of its base.
    biases = [bias for key, bias in weights.items() if key.endswith(("model.classifier.bias", "out_proj.bias"))]
    has_config = cached_file(name, "config.json", _raise_exceptions_for_missing_entries=False)
    config = AutoConfig.from_pretrained(name if has_config else base, trust_remote_code=False)
    if biases:
        config.num_labels = len(biases[-1])
        if not has_config:
            forget_labels(config)
    model, report = AutoModelForSequenceClassification.from_pretrained(
        base, config=config, ignore_mismatched_sizes=True, trust_remote_code=False, output_loading_info=True
    )
    has_classifier = any(".classifier." in key or ".score." in key for key in weights)
    if report["missing_keys"] and not has_classifier:
        raise GraphpoolError(f"Neither {name} nor its base has a classifier. Train it with task_type='SEQ_CLS'.")
    return peft.PeftModel.from_pretrained(model, name).merge_and_unload().requires_grad_(), base
