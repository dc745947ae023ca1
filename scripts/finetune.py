"""Fine-tunes a checkpoint with stock Hugging Face classes alone.

    graphpool init FacebookAI/roberta-base --recipe hipool --output start
    python scripts/finetune.py start reviews.jsonl tuned

The data is JSON Lines with "text" and "label". Nothing here is particular to graphpool.
"""

import argparse

from datasets import load_dataset
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    DataCollatorWithPadding,
    Trainer,
    TrainingArguments,
)

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
for name in ("checkpoint", "data", "output"):
    parser.add_argument(name)
arguments = parser.parse_args()

data = load_dataset("json", data_files=arguments.data, split="train").class_encode_column("label")
names = data.features["label"].names
tokenizer = AutoTokenizer.from_pretrained(arguments.checkpoint, trust_remote_code=True)
model = AutoModelForSequenceClassification.from_pretrained(
    arguments.checkpoint,
    num_labels=len(names),
    id2label=dict(enumerate(names)),
    label2id={name: index for index, name in enumerate(names)},
    trust_remote_code=True,
)
splits = data.map(lambda rows: tokenizer(rows["text"], truncation=True), batched=True).train_test_split(0.1, seed=0)

trainer = Trainer(
    model=model,
    args=TrainingArguments(arguments.output, eval_strategy="epoch", save_strategy="no"),
    train_dataset=splits["train"],
    eval_dataset=splits["test"],
    data_collator=DataCollatorWithPadding(tokenizer),
    processing_class=tokenizer,
)
trainer.train()
trainer.save_model()
