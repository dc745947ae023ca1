"""A stock Trainer with the stock collator, as a user's script has them."""

from transformers import DataCollatorWithPadding, Trainer, TrainingArguments

from tests import tiny

# HiPool's chunks in these tests hold 10 tokens.
LENGTHS = (3, 55, 9, 30, 1, 17, 44, 12)


def examples(lengths=LENGTHS):
    return [{"input_ids": tiny.token_ids(length), "labels": length % 3} for length in lengths]


def trainer(model, folder, dataset=None, compute_metrics=None, **arguments):
    defaults = {"use_cpu": True, "optim": "sgd", "learning_rate": 0.1, "num_train_epochs": 1, "save_strategy": "no"}
    defaults |= {"per_device_train_batch_size": 4, "disable_tqdm": True, "max_grad_norm": 0}
    tokenizer = tiny.tokenizer()
    return Trainer(
        model=model,
        args=TrainingArguments(str(folder), **(defaults | arguments)),
        train_dataset=dataset or examples(),
        eval_dataset=examples(),
        data_collator=DataCollatorWithPadding(tokenizer),
        processing_class=tokenizer,
        compute_metrics=compute_metrics,
    )
