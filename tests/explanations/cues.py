"""A HiPool model on a real encoder that has learnt to look for one word."""

import random

from graphpool import HiPoolForSequenceClassification, load_tokenizer
from tests import tiny
from tests.workflows import stock

CUE = "awful"


def document(length, cue_at=None, seed=0):
    words = tiny.filler(length, seed).split()
    if cue_at is not None:
        words[cue_at] = CUE
    return " ".join(words)


def train_detector(folder, **options):
    """Label 1 means that the cue is there. The model and its tokenizer are also saved in `folder`."""
    model = HiPoolForSequenceClassification.from_encoder_pretrained(
        tiny.REAL_ENCODER, chunk_length=12, chunk_pooling="mean", **options
    )
    tokenizer, generator = load_tokenizer(tiny.REAL_ENCODER, model.config), random.Random(0)
    examples = []
    for index in range(480):
        length = generator.choice([8, 20, 50])
        text = document(length, generator.randrange(length) if index % 2 else None, seed=index)
        examples.append({"input_ids": tokenizer(text).input_ids, "labels": index % 2})
    training = {"optim": "adamw_torch_fused", "learning_rate": 5e-4, "per_device_train_batch_size": 8}
    stock.trainer(model, folder, examples, num_train_epochs=1, **training).train()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model.eval(), tokenizer
