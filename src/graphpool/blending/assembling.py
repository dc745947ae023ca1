"""Putting fitted terms and their weights into one ordinary model."""

import copy

import torch
from transformers import BertConfig, BertModel, PreTrainedModel

from ..configuration.configuration_graphpool import BlendShape
from ..encoding.batching import padding_id
from ..families import encoder_of
from ..modeling.encoders import position_limit
from .mixing import Mix
from .terms import CHEAP_TERMS, Terms


@torch.no_grad()
def assemble(start: PreTrainedModel, terms: Terms, mix: Mix, cheap_mix: Mix) -> PreTrainedModel:
    """A model on `start`'s encoder that gives `mix` of all the terms, and on its fast path `cheap_mix`.

    A term that neither uses is left out, apart from the graph, which the model's other outputs need.
    """
    scales = dict(zip(terms.held_out(), mix.scales.tolist(), strict=True))
    cheap = dict(zip(CHEAP_TERMS, cheap_mix.scales.tolist(), strict=True))
    used = {name for name, scale in (*scales.items(), *cheap.items()) if scale} or {"embeddings"}
    means, ngrams = {name: term for name, term in terms.means.items() if name in used}, terms.ngrams
    shape = BlendShape(
        outputs=len(mix.bias),
        node_layers=terms.node_layers,
        attention="label attention" in used,
        mean_layers=[layer for layer in terms.layers if f"layer {layer}" in used],
        embeddings="embeddings" in used,
        buckets=len(ngrams.idf) if "n-grams" in used else 0,
        ngram_rows=len(ngrams.table),
        fast_path=bool(terms.nodes),
    )
    config = copy.deepcopy(start.config)
    encoder = encoder_of(start) if terms.nodes else _embeddings_alone(start)
    config.update({"blend": shape._asdict(), "format_version": 2, "text_config": encoder.config})
    model = type(start)._from_config(config, encoder=encoder)
    head, identity = model.base_model.pre_classifier, torch.eye(shape.outputs)

    columns, bias = [], mix.bias - scales["n-grams"] * ngrams.offset
    if terms.nodes:
        heads = terms.nodes.heads
        head.node_scale, head.graph = heads.scale, heads.graph
        head.graph.config = config
        columns.append(scales["graph"] * heads.graph_output.weight)
        bias = bias + scales["graph"] * heads.graph_output.bias + scales["label attention"] * heads.attention_bias
        if shape.attention:
            head.attention = heads.attention
            columns.append(scales["label attention"] * identity)
    if means:
        head.mean_scale.mean = torch.cat([term.mean for term in means.values()])
        head.mean_scale.deviation = torch.cat([term.deviation for term in means.values()])
        columns += [scales[name] * term.weights.T for name, term in means.items()]
    if shape.buckets:
        head.ngrams.load_state_dict({"idf": ngrams.idf, "rows": ngrams.rows, "table": ngrams.table})
        columns.append(scales["n-grams"] * identity)
    model.classifier.load_state_dict({"weight": torch.cat([column.float() for column in columns], dim=1), "bias": bias})

    if shape.fast_path:
        weight = cheap["embeddings"] * terms.embeddings.weights.T / terms.embeddings.deviation
        parts = [weight if shape.embeddings else weight[:, :0]] + [cheap["n-grams"] * identity] * bool(shape.buckets)
        head.fast_weight.copy_(torch.cat(parts, dim=1))
        head.fast_bias.copy_(
            cheap_mix.bias - weight @ terms.embeddings.mean.double() - cheap["n-grams"] * ngrams.offset
        )
    return model.requires_grad_().to(start.device).eval()


def _embeddings_alone(start: PreTrainedModel) -> PreTrainedModel:
    """An encoder without layers. It is always a BERT, as some other kinds cannot be built so."""
    encoder, table = encoder_of(start), start.get_input_embeddings().weight
    config = BertConfig(
        vocab_size=len(table),
        hidden_size=table.shape[1],
        num_hidden_layers=0,
        num_attention_heads=1,
        max_position_embeddings=position_limit(encoder) or getattr(start.config, "chunk_length", 512),
        pad_token_id=padding_id(start),
    )
    bare = BertModel(config, add_pooling_layer=False)
    bare.get_input_embeddings().weight = table
    return bare
