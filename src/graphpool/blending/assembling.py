"""Putting fitted terms and their weights into one ordinary model."""

import copy
from typing import NamedTuple

import torch
from torch import Tensor
from transformers import PreTrainedModel

from ..configuration.configuration_graphpool import BlendShape
from ..encoding.backends import encoder_of
from .linear_terms import MeanTerm, NGramTerm
from .node_terms import NodeTerms


class Terms(NamedTuple):
    nodes: NodeTerms
    node_layers: list[int]
    layers: dict[int, MeanTerm]
    embeddings: MeanTerm
    ngrams: NGramTerm

    @property
    def means(self) -> dict[str, MeanTerm]:
        return {f"layer {layer}": term for layer, term in self.layers.items()} | {"embeddings": self.embeddings}

    def held_out(self) -> dict[str, Tensor]:
        """Each term's out-of-fold outputs [scored rows, outputs], by name."""
        outputs = {"graph": self.nodes.held_out[0], "label attention": self.nodes.held_out[1]}
        return outputs | {name: term.held_out for name, term in self.means.items()} | {"n-grams": self.ngrams.held_out}


@torch.no_grad()
def assemble(start: PreTrainedModel, terms: Terms, scales: dict[str, float], bias: Tensor) -> PreTrainedModel:
    """A model on `start`'s encoder whose logits are bias [outputs] + the sum of each term times its scale.

    A term of scale 0 is left out, apart from the graph, which the model's other outputs need.
    """
    heads, outputs = terms.nodes.heads, len(bias)
    means = {name: term for name, term in terms.means.items() if scales[name]}
    shape = BlendShape(
        outputs=outputs,
        node_layers=terms.node_layers,
        attention=bool(scales["label attention"]),
        mean_layers=[layer for layer in terms.layers if f"layer {layer}" in means],
        embeddings="embeddings" in means,
        buckets=len(terms.ngrams.idf) if scales["n-grams"] else 0,
        ngram_rows=len(terms.ngrams.table),
    )
    config, encoder = copy.deepcopy(start.config), encoder_of(start)
    config.update({"blend": shape._asdict(), "format_version": 2, "text_config": encoder.config})
    model = type(start)._from_config(config, encoder=encoder)
    head = model.base_model.pre_classifier

    head.node_scale, head.graph = heads.scale, heads.graph
    head.graph.config = config
    columns = [scales["graph"] * heads.graph_output.weight]
    bias = bias + scales["graph"] * heads.graph_output.bias + scales["label attention"] * heads.attention_bias
    if shape.attention:
        head.attention = heads.attention
        columns.append(scales["label attention"] * torch.eye(outputs))
    if means:
        head.mean_scale.mean = torch.cat([term.mean for term in means.values()])
        head.mean_scale.deviation = torch.cat([term.deviation for term in means.values()])
        columns += [scales[name] * term.weights.T for name, term in means.items()]
    if shape.buckets:
        ngrams, scale = terms.ngrams, scales["n-grams"]
        head.ngrams.load_state_dict({"idf": ngrams.idf, "rows": ngrams.rows, "table": scale * ngrams.table})
        columns.append(torch.eye(outputs))
        bias = bias - scale * ngrams.offset
    model.classifier.load_state_dict({"weight": torch.cat([column.float() for column in columns], dim=1), "bias": bias})
    return model.requires_grad_().to(start.device).eval()
