import datasets
import evaluate
import torch
from transformers import AutoTokenizer

from graphpool import load_metric
from tests import tiny


def test_the_evaluator_scores_whole_texts(variant, tmp_path):
    model = tiny.save_checkpoint(tmp_path, variant)
    tokenizer, seen = AutoTokenizer.from_pretrained(tmp_path), []
    words = 900 if "hipool" in variant else 60
    texts = [tiny.filler(words, seed) for seed in range(4)]
    labels = model(**tokenizer(texts, return_tensors="pt")).logits.argmax(dim=-1)
    labels[0] = (labels[0] + 1) % 3
    model.register_forward_pre_hook(lambda _, args, kwargs: seen.append(kwargs["input_ids"].shape[1]), with_kwargs=True)

    scores = evaluate.evaluator("text-classification").compute(
        model,
        datasets.Dataset.from_dict({"text": texts, "label": labels.tolist()}),
        metric=load_metric("single-label"),
        tokenizer=tokenizer,
        label_mapping=model.config.label2id,
        device=-1,
    )
    assert scores["accuracy"] == 0.75
    assert seen == [words + 2] * 4


def test_the_modules_take_batches_and_combine():
    metric = load_metric("multi-label")
    metric.add_batch(predictions=torch.tensor([[1, 0], [1, 1]]), references=torch.tensor([[1, 0], [0, 1]]))
    assert metric.compute()["f1_micro"] == 0.8
    combined = evaluate.combine([load_metric("regression")])
    assert combined.compute(predictions=[1.0, 2.0, 4.0], references=[1.0, 2.0, 1.0])["mae"] == 1.0
