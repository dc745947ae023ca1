"""Trains low-rank adapters inside an ordinary model, and loads those that PEFT saved."""

from pathlib import Path
from types import ModuleType

from safetensors.torch import load
from transformers import AutoConfig, AutoModelForSequenceClassification, PreTrainedModel

from ..configuration.errors import GraphpoolError
from ..families import encoder_of
from ..modeling.classification import forget_labels
from .location import Location
from .own_code import CLASSIFIER, OwnCode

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


def load_adapted(adapter: Location) -> tuple[PreTrainedModel, Location]:
    """Returns a saved adapter merged into its base model, and the location of that base."""
    peft = _peft()
    config_file = adapter.file("adapter_config.json")
    weights_file = adapter.file("adapter_model.safetensors")
    if config_file is None or weights_file is None:
        raise GraphpoolError(f"The adapter {adapter} lacks adapter_model.safetensors. Copy it again, or save it again.")
    # Both files are on this machine now, so PEFT need not fetch them.
    folder = str(config_file.parent)
    adapter_config = peft.PeftConfig.from_pretrained(folder)
    base_name = adapter_config.base_model_name_or_path
    if not base_name or (base_name.startswith(_PATH_STARTS) and not Path(base_name).exists()):
        raise GraphpoolError(
            f"The adapter {adapter} was trained on {base_name or 'an unsaved model'}, which is not there. "
            "Put its folder or Hub id in adapter_config.json, as base_model_name_or_path."
        )
    base = adapter.other(base_name, adapter_config.revision)
    weights = load(weights_file.read_bytes())
    # The adapter's classifier sets the number of labels, which may differ from that of its base.
    biases = [bias for key, bias in weights.items() if key.endswith(("model.classifier.bias", "out_proj.bias"))]
    source = adapter if adapter.file("config.json") else base
    own_code = OwnCode(base, CLASSIFIER)
    own_code.admit()
    own_code.warn_if_not_run()
    config = AutoConfig.from_pretrained(source.name, trust_remote_code=own_code.is_run, **source.download_keywords())
    if biases:
        config.num_labels = len(biases[-1])
        if source is base:
            forget_labels(config)
    model, report = AutoModelForSequenceClassification.from_pretrained(
        base.name,
        config=config,
        ignore_mismatched_sizes=True,
        output_loading_info=True,
        trust_remote_code=own_code.is_run,
        **base.download_keywords(),
    )
    has_classifier = any(".classifier." in key or ".score." in key for key in weights)
    if report["missing_keys"] and not has_classifier:
        raise GraphpoolError(f"Neither {adapter} nor its base has a classifier. Train it with task_type='SEQ_CLS'.")
    return peft.PeftModel.from_pretrained(model, folder).merge_and_unload().requires_grad_(), base
