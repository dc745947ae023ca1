"""Adds the words that some encoders expect before every text, such as e5's "query: "."""

from tokenizers import Encoding
from tokenizers.processors import TemplateProcessing
from transformers import PreTrainedTokenizerBase, PreTrainedTokenizerFast

from ..configuration.errors import GraphpoolError


def with_prefix(tokenizer: PreTrainedTokenizerBase, prefix: str) -> PreTrainedTokenizerBase:
    """Returns a tokenizer that has the prefix among its special tokens, so `pipeline` and every chunk get it too."""
    if not tokenizer.is_fast:
        raise GraphpoolError(
            "prefix needs a fast tokenizer. Use the encoder's, or put the words before the texts yourself."
        )
    backend = tokenizer.backend_tokenizer
    prefix_ids = tokenizer(prefix.strip(), add_special_tokens=False).input_ids
    # Any texts show where the tokenizer puts its special tokens.
    single = backend.encode("a")
    pair = backend.encode("a", "b")
    special_ids = {*prefix_ids, *_special_ids(single), *_special_ids(pair)}
    backend.post_processor = TemplateProcessing(
        single=_template(single, prefix_ids),
        pair=_template(pair, prefix_ids),
        special_tokens=[
            {"id": f"id{token_id}", "ids": [token_id], "tokens": [backend.id_to_token(token_id)]}
            for token_id in sorted(special_ids)
        ],
    )
    # A model's own tokenizer class would put its usual template back when it is loaded.
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        model_input_names=tokenizer.model_input_names,
        model_max_length=tokenizer.model_max_length,
        **tokenizer.special_tokens_map,
    )


def _special_ids(encoding: Encoding) -> list[int]:
    """Returns the tokens of an encoding that come from none of its texts."""
    return [token_id for token_id, text in zip(encoding.ids, encoding.sequence_ids, strict=True) if text is None]


def _template(encoding: Encoding, prefix_ids: list[int]) -> list[str]:
    """Returns the layout of an encoding with the prefix before its first text.

    Each piece is a special token or a text, and its token type: ["id101:0", "id23032:0", "$A:0", "id102:0"].
    """
    pieces = []
    for token_id, token_type, text in zip(encoding.ids, encoding.type_ids, encoding.sequence_ids, strict=True):
        if text is None:
            pieces.append(f"id{token_id}:{token_type}")
            continue
        placeholder = f"$A:{token_type}" if text == 0 else f"$B:{token_type}"
        if placeholder in pieces:
            continue
        if text == 0:
            pieces += [f"id{prefix_id}:{token_type}" for prefix_id in prefix_ids]
        pieces.append(placeholder)
    return pieces
