"""Tiny encoders, models and texts that the tests share."""

import json
import random
import string

import torch
from transformers import AutoConfig, AutoModel, BertTokenizer

import graphpool

REAL_ENCODER = "google/bert_uncased_L-2_H-128_A-2"
CLASSIFIERS = {
    "vispool": graphpool.VISPoolForSequenceClassification,
    "hipool": graphpool.HiPoolForSequenceClassification,
}
VARIANTS = [*CLASSIFIERS, *(f"{kind} blend" for kind in CLASSIFIERS)]
FILLER = ["the", "a", "of", "and", "river", "stone", "window", "paper", "walk", "blue", "seven", "table"]
CUES = {"bad": "awful", "good": "superb", "plain": "neutral"}
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *FILLER, *CUES.values(), ".", ","]
VOCABULARY += [prefix + letter for prefix in ("", "##") for letter in string.ascii_lowercase if prefix + letter != "a"]
POSITIONS = 64
# What `train` needs to be told for these encoders.
SETTINGS = {"vispool": {}, "hipool": {"chunk_length": 12}}

_BERT = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
ARCHITECTURES = {
    "bert": _BERT,
    "distilbert": {"dim": 16, "n_layers": 2, "n_heads": 2, "hidden_dim": 32},
    "albert": _BERT | {"embedding_size": 8},
    "roberta": _BERT,
    "xlm-roberta": _BERT,
    "deberta-v2": _BERT | {"relative_attention": True, "pos_att_type": ["p2c", "c2p"], "position_biased_input": False},
    "mpnet": _BERT,
    "modernbert": _BERT
    | {"local_attention": 8, "pad_token_id": 0, "bos_token_id": 2, "cls_token_id": 2}
    | {"eos_token_id": 3, "sep_token_id": 3},
}


def encoder_config(architecture="bert", dropout=0.0, **changes):
    sizes = {"vocab_size": len(VOCABULARY), "max_position_embeddings": POSITIONS, "initializer_range": 0.2}
    config = AutoConfig.for_model(architecture, **(sizes | ARCHITECTURES.get(architecture, _BERT) | changes))
    config.update({key: dropout for key, value in config.to_dict().items() if "dropout" in key and value is not None})
    return config


def tokenizer():
    return BertTokenizer(vocab={token: index for index, token in enumerate(VOCABULARY)}, model_max_length=POSITIONS)


def save_encoder(folder, **changes):
    torch.manual_seed(0)
    AutoModel.from_config(encoder_config(**({"dropout": 0.1, "initializer_range": 0.05} | changes))).save_pretrained(
        folder
    )
    tokenizer().save_pretrained(folder)
    return str(folder)


def model(kind, architecture="bert", dropout=0.0, encoder_changes=None, **options):
    """A random classifier in evaluation mode. HiPool's chunks hold 10 tokens of text and advance by 4."""
    kind, _, is_blend = kind.partition(" ")
    defaults = {"num_labels": 3, "graph_hidden_size": 8, "graph_dropout": dropout}
    if kind == "hipool":
        defaults |= {"chunk_length": 12, "chunk_prefix_ids": [2], "chunk_suffix_ids": [3]}
    text_config = encoder_config(architecture, dropout, **(encoder_changes or {}))
    if is_blend:
        layers = list(range(1, text_config.num_hidden_layers + 1))
        shape = {"outputs": 3, "node_layers": layers, "attention": True, "mean_layers": layers[-1:], "embeddings": True}
        defaults["blend"] = shape | {"buckets": 64, "ngram_rows": 20} | options.pop("terms", {})
    built = CLASSIFIERS[kind](CLASSIFIERS[kind].config_class(text_config=text_config, **(defaults | options))).eval()
    if is_blend:
        head = built.model.pre_classifier
        for name, tensor in head.state_dict().items():
            if name.endswith(("idf", "deviation")):
                tensor.uniform_(0.5, 2)
            elif not name.startswith("graph."):
                tensor.normal_(std=0.3) if tensor.is_floating_point() else tensor.random_(20)
    return built


def replaying(variant, budget=40):
    """Options under which HiPool replays its encoder in training."""
    return {"token_budget": budget} if variant.startswith("hipool") else {}


def save_checkpoint(folder, kind, **options):
    built = model(kind, **options)
    built.save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    graphpool.load_tokenizer(folder, built.config).save_pretrained(folder)
    return built


def token_ids(length, seed=0):
    """A text of `length` tokens between [CLS] and [SEP]."""
    return [2, *random.Random(seed + length).choices(range(5, len(VOCABULARY)), k=length), 3]


def batch(*lengths, side="right", extra=0, pad=0):
    texts = [token_ids(length) for length in lengths]
    width = max(map(len, texts)) + extra

    def padded(row, value):
        return row + [value] * (width - len(row)) if side == "right" else [value] * (width - len(row)) + row

    return {
        "input_ids": torch.tensor([padded(text, pad) for text in texts]),
        "attention_mask": torch.tensor([padded([1] * len(text), 0) for text in texts]),
    }


def gradients(module):
    return {name: parameter.grad for name, parameter in module.named_parameters() if parameter.requires_grad}


def filler(words, seed=0):
    return " ".join(random.Random(seed).choices(FILLER, k=words))


def labelled_rows(count=40, words=(4, 10), labels=("bad", "good"), seed=0):
    """Rows whose label follows from one cue word among filler."""
    generator = random.Random(seed)
    rows = []
    for index in range(count):
        label = labels[index % len(labels)]
        text = generator.choices(FILLER, k=generator.randint(*words))
        text.insert(generator.randint(0, len(text)), CUES[label])
        rows.append({"text": " ".join(text), "label": label})
    return rows


def write_jsonl(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return str(path)


def read_workbook(path):
    """A workbook's sheet as a frame. pandas' own reader refuses the oldest openpyxl that graphpool supports."""
    import openpyxl
    import pandas as pd

    header, *rows = openpyxl.load_workbook(path).active.values
    return pd.DataFrame(rows, columns=header)
