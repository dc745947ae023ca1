import pytest
import torch
from peft import AutoPeftModelForSequenceClassification, LoraConfig, get_peft_model
from transformers import AutoModelForSequenceClassification

from tests import tiny
from tests.workflows import stock


@pytest.mark.parametrize("targets", [["query", "value"], "all-linear"])
def test_lora_trains_saves_reloads_and_merges_the_graph(variant, targets, tmp_path):
    base = tiny.save_checkpoint(tmp_path / "base", variant, **tiny.replaying(variant))
    loaded = AutoModelForSequenceClassification.from_pretrained(tmp_path / "base")
    model = get_peft_model(loaded, LoraConfig(task_type="SEQ_CLS", target_modules=targets))
    stock.trainer(model, tmp_path / "run").train()
    model.save_pretrained(tmp_path / "adapter")
    inputs = tiny.batch(50, 4)
    logits = model.eval()(**inputs).logits

    reloaded = AutoPeftModelForSequenceClassification.from_pretrained(tmp_path / "adapter", num_labels=3)
    torch.testing.assert_close(reloaded(**inputs).logits, logits)
    reloaded.merge_and_unload().save_pretrained(tmp_path / "merged")
    merged = AutoModelForSequenceClassification.from_pretrained(tmp_path / "merged")
    torch.testing.assert_close(merged(**inputs).logits, logits, rtol=1e-4, atol=1e-5)

    changed = {name for name, weight in merged.named_parameters() if not torch.equal(weight, base.get_parameter(name))}
    assert {name for name, _ in base.named_parameters() if not name.startswith("model.encoder.")} <= changed
    assert "model.encoder.encoder.layer.0.attention.self.value.weight" in changed
    assert "model.encoder.embeddings.word_embeddings.weight" not in changed
