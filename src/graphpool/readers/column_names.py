"""Column names that say what a column holds, as column keys."""

PAIRS = (
    ("text", "text_pair"),
    ("sentence1", "sentence2"),
    ("sentence_1", "sentence_2"),
    ("sentence_a", "sentence_b"),
    ("question1", "question2"),
    ("question", "sentence"),
    ("premise", "hypothesis"),
    ("text1", "text2"),
    ("text_1", "text_2"),
    ("text_a", "text_b"),
)
# What these hold is the whole of a text.
BODIES = frozenset(
    {"text", "texts", "sentence", "document", "content", "body", "article", "review", "message", "tweet"}
)
TEXTS = BODIES | {"comment", "abstract", "description", "headline", "question", "summary", "title"}
SEVERAL_LABELS = frozenset({"labels", "tags", "categories", "classes", "topics", "cats"})
LABELS = SEVERAL_LABELS | {"label", "class", "category", "target", "tag", "topic", "sentiment", "intent", "gold_label"}
LABELS |= {"score", "rating", "y"}
IDS = ("id", "idx", "uid", "uuid", "guid", "index")
ANY_TEXT = TEXTS | {name for pair in PAIRS for name in pair}
FAMILIAR = ANY_TEXT | LABELS | set(IDS)


def leaf(key: str) -> str:
    """The last part of a nested field's name."""
    return key.rpartition(".")[2]


def is_id(key: str) -> bool:
    return leaf(key) in IDS or key.endswith("_id")


def is_unnamed(key: str) -> bool:
    return key.startswith(("unnamed:", "__index_level_"))
