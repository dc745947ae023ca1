import pytest
from huggingface_hub.errors import StrictDataclassError
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification

import graphpool
from graphpool import GraphpoolError, HiPoolConfig, VISPoolConfig
from tests import tiny


def test_defaults():
    shared = {"graph_hidden_size": 128, "graph_dropout": 0.1, "layer_norm": True, "format_version": 1}
    vispool = {"criterion": "natural", "penetrable_limit": 0, "directed": False, "edge_weight": "none"}
    vispool |= {"normalization": "none", "readout": "cls"}
    hipool = {"chunk_length": 300, "chunk_overlap": 150, "max_chunks": None, "chunk_pooling": "cls", "readout": "sum"}
    hipool |= {"hierarchy": "hipool", "adjacency": "chain", "cross_attention": "softmax"}
    hipool |= {"num_graph_layers": 2, "pool_stride": 2}
    assert VISPoolConfig().to_dict().items() >= (shared | vispool).items()
    assert HiPoolConfig().to_dict().items() >= (shared | hipool).items()
    assert HiPoolConfig(chunk_length=64).chunk_overlap == 32


@pytest.mark.parametrize(("model_type", "family"), [("vispool", "VISPool"), ("hipool", "HiPool")])
def test_the_auto_classes_know_both_models(model_type, family):
    config = AutoConfig.for_model(model_type, text_config=tiny.encoder_config(max_position_embeddings=300).to_dict())
    assert type(config) is getattr(graphpool, f"{family}Config")
    assert type(AutoModel.from_config(config)) is getattr(graphpool, f"{family}Model")
    assert type(AutoModelForSequenceClassification.from_config(config)) is tiny.CLASSIFIERS[model_type]


@pytest.mark.parametrize(
    ("config", "options", "message"),
    [
        (VISPoolConfig, {"criterion": "diagonal"}, "horizontal"),
        (VISPoolConfig, {"penetrable_limit": -1}, "at least 0"),
        (VISPoolConfig, {"directed": "yes"}, "directed"),
        (VISPoolConfig, {"graph_hidden_size": 1}, "at least 2"),
        (VISPoolConfig, {"penetrable_limt": 1}, "Did you mean 'penetrable_limit'"),
        (HiPoolConfig, {"chunk_lenght": 100}, "Did you mean 'chunk_length'"),
        (HiPoolConfig, {"chunk_length": "100"}, "chunk_length"),
        (HiPoolConfig, {"chunk_overlap": 298, "chunk_prefix_ids": [1], "chunk_suffix_ids": [2]}, "Lower chunk_overlap"),
        (HiPoolConfig, {"max_chunks": 0}, "at least 1"),
        (HiPoolConfig, {"readout": "cls"}, "pna"),
        (HiPoolConfig, {"hierarchy": "cnn", "adjacency": "complete"}, "uses no graph"),
        (HiPoolConfig, {"text_config": {"model_type": "unheard-of"}}, "does not know"),
    ],
)
def test_a_bad_option_is_named(config, options, message):
    with pytest.raises((GraphpoolError, StrictDataclassError), match=message):
        config(**options)


def test_a_scripts_own_attributes_and_label_names_survive_saving(tmp_path):
    config = HiPoolConfig(id2label={0: "no", 1: "yes"}, finetuning_task="mine", graph_dropout=0)
    config.chunk_lengths = [1]
    config.save_pretrained(tmp_path)
    loaded = AutoConfig.from_pretrained(tmp_path)
    assert (loaded.label2id, loaded.finetuning_task, loaded.chunk_lengths) == ({"no": 0, "yes": 1}, "mine", [1])
