"""The words that some encoders expect before every text, such as e5's "query: "."""

from tokenizers.processors import TemplateProcessing
from transformers import PreTrainedTokenizerBase, PreTrainedTokenizerFast

from ..configuration.errors import GraphpoolError


def with_prefix(tokenizer: PreTrainedTokenizerBase, prefix: str) -> PreTrainedTokenizerBase:
    """A tokenizer that adds the prefix with its special tokens, so that `pipeline` and every chunk get it too."""
    if not tokenizer.is_fast:
        raise GraphpoolError(
            "prefix needs a fast tokenizer. Use the encoder's, or put the words before the texts yourself."
        )
    backend, added = tokenizer.backend_tokenizer, tokenizer(prefix.strip(), add_special_tokens=False).input_ids
    used: set[int] = set(added)

    def template(*texts: str) -> list[str]:
        encoding, pieces = backend.encode(*texts), []
        for token, kind, source in zip(encoding.ids, encoding.type_ids, encoding.sequence_ids, strict=True):
            if source is None:
                used.add(token)
                pieces.append(f"id{token}:{kind}")
            elif (text := f"${'AB'[source]}:{kind}") not in pieces:
                pieces += [*(f"id{token}:{kind}" for token in added if source == 0), text]
        return pieces

    single, pair = template("a"), template("a", "b")
    special = [{"id": f"id{token}", "ids": [token], "tokens": [backend.id_to_token(token)]} for token in sorted(used)]
    backend.post_processor = TemplateProcessing(single=single, pair=pair, special_tokens=special)
    # A model's own tokenizer class would put its usual template back when it is loaded.
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        model_input_names=tokenizer.model_input_names,
        model_max_length=tokenizer.model_max_length,
        **tokenizer.special_tokens_map,
    )
