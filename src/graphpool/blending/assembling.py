"""Putting fitted terms and their weights into one ordinary model."""

import copy

import torch
from torch import Tensor
from transformers import BertConfig, BertModel, PreTrainedModel

from ..configuration.configuration_graphpool import FORMAT_VERSION, BlendShape
from ..encoding.batching import padding_id
from ..families import encoder_of
from ..modeling.encoders import position_limit
from .out_of_fold import MixedTerms
from .terms import Term
from .terms.term import Readout


@torch.no_grad()
def assemble(start: PreTrainedModel, terms: list[Term], full: MixedTerms, fast: MixedTerms | None) -> PreTrainedModel:
    """Returns a model on `start`'s encoder that gives the mix `full`, and on its fast path any mix `fast`."""
    kept = _kept_terms(terms, [full] if fast is None else [full, fast])
    reads_layers = not all(term.is_cheap for term in terms)
    shape = BlendShape(outputs=len(full.mix.bias), fast_path=fast is not None)
    for term in kept:
        term.add_to_shape(shape)

    encoder = encoder_of(start) if reads_layers else _embeddings_alone(start)
    config = copy.deepcopy(start.config)
    config.blend = shape.as_config()
    config.format_version = FORMAT_VERSION
    config.text_config = encoder.config
    model = type(start)._from_config(config, encoder=encoder)

    head = model.base_model.pre_classifier
    readouts = {term: term.install(head) for term in kept}
    _write_layer(model.classifier.weight, model.classifier.bias, head.columns, readouts, full)
    if fast is not None:
        readouts = {term: term.fast_readout() for term in kept if term.is_cheap}
        _write_layer(head.fast_weight, head.fast_bias, head.layout.share_columns, readouts, fast)
    return model.requires_grad_().to(start.device).eval()


def _kept_terms(terms: list[Term], mixes: list[MixedTerms]) -> list[Term]:
    """Returns the terms that the model holds. One that no mix uses is left out."""
    used = [term for term in terms if any(mixed.scales_of(term).any() for mixed in mixes)]
    if not used:
        # The texts said nothing about the labels, but a classifier needs some columns.
        used = [next((term for term in terms if term.is_cheap), terms[0])]
    return [term for term in terms if term in used or term.is_always_kept]


def _write_layer(
    weight: Tensor, bias: Tensor, columns: dict[str, slice], readouts: dict[Term, Readout], mixed: MixedTerms
) -> None:
    """Fills the weight [outputs, columns] and the bias [outputs] of the linear layer that gives a mix."""
    weight.zero_()
    total_bias = mixed.mix.bias
    for term, readout in readouts.items():
        scales = mixed.scales_of(term)
        weight[:, columns[readout.module]][:, readout.part] = scales[:, None] * readout.weight
        total_bias = total_bias + scales * readout.bias
    bias.copy_(total_bias)


def _embeddings_alone(start: PreTrainedModel) -> PreTrainedModel:
    """Returns an encoder without layers. It is always a BERT, as some other kinds cannot be built so."""
    table = start.get_input_embeddings().weight
    config = BertConfig(
        vocab_size=len(table),
        hidden_size=table.shape[1],
        num_hidden_layers=0,
        num_attention_heads=1,
        max_position_embeddings=position_limit(encoder_of(start)) or getattr(start.config, "chunk_length", 512),
        pad_token_id=padding_id(start),
    )
    bare = BertModel(config, add_pooling_layer=False)
    bare.get_input_embeddings().weight = table
    return bare
