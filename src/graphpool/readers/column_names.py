"""Lists the column names that say what a column holds. All are written as column keys."""

# The first and the second text of a pair.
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
# These columns hold a whole text, and not only its title or summary.
BODIES = frozenset(
    {"text", "texts", "sentence", "document", "content", "body", "article", "review", "message", "tweet"}
)
TEXTS = BODIES | {"comment", "abstract", "description", "headline", "question", "summary", "title"}
SEVERAL_LABELS = frozenset({"labels", "tags", "categories", "classes", "topics", "cats"})
_ONE_LABEL = {"label", "class", "category", "target", "tag", "topic", "sentiment", "intent", "gold_label"}
_NUMERIC_TARGETS = {"score", "rating", "y"}
LABELS = SEVERAL_LABELS | _ONE_LABEL | _NUMERIC_TARGETS
# In order of preference.
IDS = ("id", "idx", "uid", "uuid", "guid", "index")
ANY_TEXT = TEXTS | {name for pair in PAIRS for name in pair}
FAMILIAR = ANY_TEXT | LABELS | set(IDS)


def leaf(key: str) -> str:
    """Returns the last part of a nested field's name. For "data.text", that is "text"."""
    return key.rpartition(".")[2]


def is_id(key: str) -> bool:
    """Returns whether a column is named like one of ids."""
    return leaf(key) in IDS or key.endswith("_id")


def is_unnamed(key: str) -> bool:
    """Returns whether a column had no header, as a data frame's index has none."""
    return key.startswith(("unnamed:", "__index_level_"))
