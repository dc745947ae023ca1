"""A trained model with its tokenizer, and all that can be done with them."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from .assembly.pretrained import load_classifier
from .configuration.errors import GraphpoolError
from .data.loading import read_evaluation_data
from .data.texts import Example, stream_examples
from .encoding.batching import stream_logits
from .evaluation.scoring import Evaluation, evaluate_logits
from .explanations.evidence import Explanation
from .explanations.explainer import Explainer
from .modeling.tokenization import load_tokenizer
from .pages.explanation_page import render_page
from .publishing.ownership import RECORD_FILE
from .publishing.writers import Output, choose_format, with_id, write_records
from .readers.table import ReadOptions
from .runtime.messages import option, reporting
from .runtime.processes import process_group, require_one_process
from .runtime.progress import progress_bar
from .runtime.storage import check_output_file, read_record, write_text
from .task import Task, to_records, trained_columns


class Predictor:
    def __init__(
        self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, training: dict[str, Any] | None = None
    ) -> None:
        self.model, self.tokenizer, self.training = model, tokenizer, training or {}

    @classmethod
    @reporting()
    def from_pretrained(cls, name: str | os.PathLike[str]) -> Self:
        model, tokenizer = load_classifier(os.fspath(name))
        return cls(model.to(process_group().device), tokenizer, read_record(Path(name) / RECORD_FILE))

    @reporting()
    def predict(
        self, texts: Any, *, output: Output, format: str | None = None, overwrite: bool = False, **reading: Any
    ) -> None:
        file_format = choose_format(output, format, overwrite)
        id_column, examples = self._read(texts, **reading)
        records = (
            with_id(record, example, id_column)
            for window, logits in stream_logits(self.model, self.tokenizer, examples)
            for example, record in zip(window, to_records(logits, self.model.config), strict=True)
        )
        write_records(records, output, file_format)

    @reporting()
    def evaluate(self, data: Any, *, split: str | None = None, **reading: Any) -> Evaluation:
        config = self.model.config
        labelled = read_evaluation_data(data, self._options(reading), Task.of(config), split, self._reads_pairs)
        logits = torch.cat(
            [logits for _, logits in stream_logits(self.model, self.tokenizer, labelled.examples("test"))]
        )
        return evaluate_logits(logits, config, labelled, "test")

    @reporting()
    def explain(
        self,
        texts: Any,
        *,
        label: str | int | None = None,
        html: str | os.PathLike[str] | None = None,
        output: Output | None = None,
        overwrite: bool = False,
        **reading: Any,
    ) -> Any:
        require_one_process("explain")
        if choose_format(output, None, overwrite) == "csv" or (html and str(output) == str(html)):
            raise GraphpoolError(f"explain writes JSON Lines to {option('output')}, and the page to another file.")
        if html:
            check_output_file(Path(html), overwrite)
        id_column, examples = self._read(texts, **reading)
        explainer, kept = Explainer(self.model, self.tokenizer, label), []

        def records() -> Iterator[dict[str, Any]]:
            with progress_bar("Explaining", None, "texts") as bar:
                for example in examples:
                    explanation = explainer(example)
                    if html or output is None:
                        kept.append(explanation)
                    bar.update()
                    yield with_id(explanation.to_dict(), example, id_column)

        deque(records(), maxlen=0) if output is None else write_records(records(), output)
        explainer.featurizer.report_truncation()
        if html:
            write_text(Path(html), render_page(kept))
        return kept

    @property
    def _reads_pairs(self) -> bool | None:
        return Task.of(self.model.config).pairs if trained_columns(self.model.config) else None

    def _options(self, reading: dict[str, Any]) -> ReadOptions:
        return ReadOptions(**reading, trained_on=trained_columns(self.model.config))

    def _read(self, texts: Any, split: str | None = None, **reading: Any) -> tuple[str | None, Iterator[Example]]:
        return stream_examples(texts, self._options(reading), split, self._reads_pairs)


def explain(
    model: str | os.PathLike[str] | PreTrainedModel,
    texts: str | Sequence[str],
    *,
    pairs: str | Sequence[str] | None = None,
    label: str | int | None = None,
    tokenizer: PreTrainedTokenizerBase | None = None,
) -> Explanation | list[Explanation]:
    """Score the passages (HiPool) or the words (any other model) of each text by how much they support a label.

    Args:
        model: A trained classifier, or its folder or Hub id.
        texts: One text, which gives one `Explanation`, or several, which give a list.
        pairs: The second text of each pair.
        label: A label's name or output number. By default, each text's most likely label.
        tokenizer: Needed only for a model that was not loaded from a checkpoint with its tokenizer.
    """
    if isinstance(model, str | os.PathLike):
        classifier = Predictor.from_pretrained(model)
    elif tokenizer is None and not model.name_or_path:
        raise GraphpoolError("This model was not loaded from a checkpoint, so pass its tokenizer as tokenizer=.")
    else:
        classifier = Predictor(model, tokenizer or load_tokenizer(model.name_or_path, model.config))
    firsts = [texts] if isinstance(texts, str) else list(texts)
    seconds = [None] * len(firsts) if pairs is None else [pairs] if isinstance(pairs, str) else list(pairs)
    given = firsts if pairs is None else [*firsts, *seconds]
    if len(seconds) != len(firsts) or not all(isinstance(text, str) for text in given):
        raise GraphpoolError("texts must be a string or a list of strings, and pairs as many strings again.")

    was_training = classifier.model.training
    explainer = Explainer(classifier.model.eval(), classifier.tokenizer, label)
    try:
        examples = (
            Example(f"Text {number}", *pair) for number, pair in enumerate(zip(firsts, seconds, strict=True), 1)
        )
        explanations = list(map(explainer, examples))
    finally:
        if was_training:
            classifier.model.train()
    explainer.featurizer.report_truncation()
    return explanations[0] if isinstance(texts, str) else explanations
