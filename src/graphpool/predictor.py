"""A trained model with its tokenizer, and all that can be done with them."""

import os
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase
from transformers.utils import cached_file

from .assembly.pretrained import load_classifier
from .configuration.errors import GraphpoolError, reject_unknown
from .data.loading import read_evaluation_data
from .data.texts import Example, Texts, stream_examples
from .encoding.backends import check_backend, with_backend
from .encoding.batching import compute_logits, stream_rows
from .encoding.embedding import Embedder
from .encoding.fast_path import check_fast_path, fast_logits
from .encoding.features import Featurizer
from .evaluation.scoring import evaluate_logits
from .explanations.evidence import Explanation
from .explanations.explainer import Explainer
from .modeling.tokenization import load_tokenizer
from .pages.explanation_page import render_page
from .pages.tables import Records, Scores, html_table
from .publishing.hub import check_can_push, push
from .publishing.output_folder import OutputFolder
from .publishing.ownership import RECORD_FILE
from .publishing.results import with_source
from .publishing.saving import files_to_write, write_model
from .publishing.writers import Output, choose_format, write_records
from .readers.sources import as_source, is_one_text
from .readers.table import ReadOptions, Row, listing
from .runtime.messages import option, reporting
from .runtime.processes import check_device, default_device, is_main_process, require_one_process
from .runtime.progress import progress_bar
from .runtime.storage import cache_folder, check_output_file, read_record, write_text
from .task import REGRESSION, Task, to_records, trained_columns

PathName = str | os.PathLike[str]


class Predictor:
    """A trained classifier, from `graphpool.train` or `Predictor.from_pretrained`.

    Wherever a method takes `texts`, that is a string, a sequence of strings or of pairs, or anything that `train`
    takes as data. `reading` stands for `pairs` (a second text for each), `split`, `keep_columns`, and the keywords of
    `load_data`.

    Attributes:
        model: The stock transformers model.
        tokenizer: Its tokenizer.
        training: The record of the run, as in training.json; empty for a model that a script trained.
    """

    def __init__(
        self,
        model: PreTrainedModel,
        tokenizer: PreTrainedTokenizerBase,
        training: dict[str, Any] | None = None,
        backend: str | None = None,
        cache: PathName | None = None,
    ) -> None:
        self.model, self.tokenizer, self.training = model, tokenizer, training or {}
        self._backend, self._cache = backend, cache
        self._converted: tuple[Any, PreTrainedModel] | None = None
        check_backend(model, backend)

    @classmethod
    @reporting()
    def from_pretrained(
        cls, name: PathName, *, device: str | torch.device | None = None, backend: str | None = None
    ) -> Self:
        """Load a folder or a Hub repository, by default on the accelerator if there is one.

        `backend` is "torch" (float32), "int8" or "bf16". By default, a model that was trained in one of the last two
        runs in the one that suits the device.
        """
        name, device = os.fspath(name), check_device(device)
        model, tokenizer = load_classifier(name)
        record = cached_file(
            name,
            RECORD_FILE,
            _raise_exceptions_for_missing_entries=False,
            _raise_exceptions_for_connection_errors=False,
        )
        return cls(model.to(device), tokenizer, read_record(Path(record)) if record else None, backend)

    @property
    def labels(self) -> list[str]:
        """In the order of the model's outputs. A regression model has none."""
        return list(Task.of(self.model.config).labels)

    @reporting()
    def predict(
        self,
        texts: Any,
        *,
        fast: bool = False,
        output: Output | None = None,
        format: str | None = None,
        overwrite: bool = False,
        **reading: Any,
    ) -> Records:
        """One record for each text, in order: `label`, `score` and `scores`; `labels` and `scores`; or `score`.

        Each also has its source `row`, and a copy of the `keep_columns`. A document that cannot be read has an `error`
        in place of the scores, and the result's `unreadable` counts those.

        With `output`, a file or an open stream, the records go there as "jsonl", "csv" or "xlsx", and none is kept.
        With `fast`, a blend runs its encoder only where its cheap terms are unsure, and `path` is "fast" or "full".
        """
        file_format = choose_format(output, format, overwrite)
        source, config = self._read(texts, keeps_errors=True, **reading), self.model.config

        def results(rows: Tensor) -> Iterator[dict[str, Any]]:
            for record, row in zip(to_records(rows[:, : config.num_labels], config), rows.numpy(), strict=True):
                yield record | ({"path": "fast" if row[-1] else "full"} if fast else {})

        records = (
            with_source(result, example, source)
            for window, rows in self._logits(source.examples, fast)
            for example, result in zip(window, results(rows), strict=True)
        )
        if output is not None:
            like = with_source(
                next(results(torch.zeros(1, config.num_labels))), Example("", "", row=Row("", {})), source
            )
            write_records(records, output, file_format, like | ({"error": ""} if source.unreadable else {}))
        found = Records(records)
        found.unreadable = source.unreadable
        return found

    @reporting()
    def predict_proba(self, texts: Any, *, fast: bool = False, **reading: Any) -> NDArray[np.float64]:
        """Probabilities [texts, labels], in the order of `labels`."""
        problem_type = Task.of(self.model.config).problem_type
        if problem_type is REGRESSION:
            raise GraphpoolError("A regression model gives no probabilities. Call predict.")
        return problem_type.scores(self._all_logits(self._read(texts, **reading).examples, fast).double()).numpy()

    @reporting()
    def evaluate(self, data: Any, *, split: str | None = None, fast: bool = False, **reading: Any) -> Scores:
        """The metrics on labelled `data`, and the number of `texts`."""
        config = self.model.config
        labelled = read_evaluation_data(data, self._options(reading), Task.of(config), split, self._reads_pairs)
        evaluation = evaluate_logits(self._all_logits(labelled.examples("test"), fast), config, labelled, "test")
        scores = Scores(evaluation.scores(), texts=len(evaluation.references))
        scores.evaluation = evaluation
        return scores

    @reporting()
    def explain(
        self,
        texts: Any,
        *,
        label: str | int | None = None,
        html: PathName | None = None,
        output: Output | None = None,
        overwrite: bool = False,
        **reading: Any,
    ) -> Any:
        """An `Explanation` for one string, or a list of them, of `label` or else of each text's most likely label.

        `html` names a page to write. With `output`, a file or an open stream, the results go there as JSON Lines.
        """
        require_one_process("explain")
        same_file = html and isinstance(output, str | os.PathLike) and Path(output).resolve() == Path(html).resolve()
        if choose_format(output, None, overwrite) != "jsonl" or same_file:
            raise GraphpoolError(f"explain writes JSON Lines to {option('output')}, and the page to another file.")
        if html:
            check_output_file(Path(html), overwrite)
        source = self._read(texts, **reading)
        explainer, kept = Explainer(self._runner(), self.tokenizer, label), []

        def records() -> Iterator[dict[str, Any]]:
            for example in source.examples:
                explanation = explainer(example)
                kept.extend([explanation] if html or output is None else [])
                bar.update()
                yield with_source(explanation.to_dict(), example, source)

        with _evaluating(self.model), progress_bar("Explaining", None, "texts") as bar:
            deque(records(), maxlen=0) if output is None else write_records(records(), output)
        explainer.featurizer.report_truncation()
        if html:
            write_text(Path(html), render_page(kept))
        return kept[0] if kept and is_one_text(texts) else kept

    @reporting()
    def embed(
        self,
        texts: Any,
        *,
        output: Output | None = None,
        format: str | None = None,
        overwrite: bool = False,
        **reading: Any,
    ) -> NDArray[np.float32]:
        """Vectors [texts, width]: the mean of the encoder's last layer over the whole of each text.

        With `output`, each goes there as a record with an `embedding`, as in `predict`, and none is kept in memory.
        """
        file_format = choose_format(output, format, overwrite)
        source = self._read(texts, any_pairing=True, **reading)
        embedder = Embedder(self._runner(), self.tokenizer)
        with _evaluating(self.model):
            results = stream_rows(embedder, embedder.featurizer, source.examples, "Embedding")
            if output is not None:
                records = (
                    with_source({"embedding": vector}, example, source)
                    for window, vectors in results
                    for example, vector in zip(window, vectors.tolist(), strict=True)
                )
                write_records(records, output, file_format)
            return torch.cat([torch.empty(0, embedder.width), *(vectors for _, vectors in results)]).numpy()

    @reporting()
    def save_pretrained(self, folder: PathName) -> None:
        """Save the model, its tokenizer and its card. They replace an earlier model there, and no other file."""
        output = OutputFolder(folder)
        output.check(may_hold_files=True)
        with output.working({}, files_to_write(self.model.config.model_type, trained=bool(self.training))):
            if is_main_process():
                output.publish(lambda staged: write_model(staged, self.model, self.tokenizer, self.training))

    @reporting()
    def push_to_hub(self, repository: str, *, private: bool = False) -> None:
        """Upload what `save_pretrained` writes, in one commit."""
        repository = check_can_push(repository)
        with tempfile.TemporaryDirectory() as name:
            write_model(Path(name), self.model, self.tokenizer, self.training, repository)
            push(Path(name), os.listdir(name), repository, private, "The model is still in memory, so try again.")  # noqa: PTH208

    @reporting()
    def export(self, output: PathName, *, backend: str = "torch", pairs: bool = False, overwrite: bool = False) -> None:
        """Write model.onnx, tokenizer.json and labels.json, which run without torch, and check them against the model.

        Args:
            backend: "torch" for float32, or "int8".
            pairs: The model reads pairs. One that `train` made knows that itself.
        """
        from .publishing.onnx_export import EXPORT_FILES, build_export

        require_one_process("export")
        if (Path(output) / "model.safetensors").exists():
            raise GraphpoolError(
                f"An export would replace tokenizer.json in the model's own folder. Choose another {option('output')}."
            )
        folder = OutputFolder(output, overwrite=overwrite)
        folder.check()
        with folder.working({}, EXPORT_FILES), _evaluating(self.model):
            folder.publish(build_export(self.model, self.tokenizer, backend, pairs or bool(self._reads_pairs)))

    def __repr__(self) -> str:
        task = Task.of(self.model.config)
        labels = f", labels: {listing(task.labels)}" if task.labels else ""
        return f"Predictor({type(self.model).__name__}, {task.problem_type.short_name}{labels})"

    def _repr_html_(self) -> str:
        rows = [{"split": split, **scores} for split, scores in self.training.get("scores", {}).items()]
        return html_table(rows, repr(self)) + html_table(self.training.get("terms", []))

    def __reduce__(self) -> tuple[Any, ...]:
        # The model itself holds hooks that cannot be pickled.
        tensors = {name: tensor.cpu().clone().contiguous() for name, tensor in self.model.state_dict().items()}
        model = type(self.model), self.model.config, safetensors.torch.save(tensors), self.model.device.type == "cpu"
        return type(self)._unpickle, (*model, self.tokenizer, self.training, self._backend, self._cache)

    @classmethod
    @reporting()
    def _unpickle(cls, kind: Any, config: PreTrainedConfig, weights: bytes, on_cpu: bool, *others: Any) -> Self:
        model = kind.from_pretrained(None, config=config, state_dict=safetensors.torch.load(weights))
        return cls(model if on_cpu else model.to(default_device()), *others)

    def _runner(self) -> PreTrainedModel:
        """The model on its back end. It is converted again if the caller has changed the weights."""
        if (backend := check_backend(self.model, self._backend)) == "torch":
            return self.model
        state = self.model.device, [(id(parameter), parameter._version) for parameter in self.model.parameters()]
        if self._converted is None or self._converted[0] != state:
            with _evaluating(self.model):
                self._converted = state, with_backend(self.model, backend, cache_folder(self._cache))
        return self._converted[1]

    @property
    def _reads_pairs(self) -> bool | None:
        return Task.of(self.model.config).pairs if trained_columns(self.model.config) else None

    def _options(self, reading: dict[str, Any]) -> ReadOptions:
        options, others = ReadOptions.split(reading)
        reject_unknown(others, [*ReadOptions.keywords(), "pairs", "split", "keep_columns"], "This method")
        return replace(options, trained_on=trained_columns(self.model.config))

    def _read(
        self,
        texts: Any,
        pairs: Any = None,
        split: str | None = None,
        keep_columns: Any = None,
        any_pairing: bool = False,
        keeps_errors: bool = False,
        **reading: Any,
    ) -> Texts:
        pairing = None if any_pairing else self._reads_pairs
        return stream_examples(
            as_source(texts, pairs), self._options(reading), split, pairing, keep_columns, keeps_errors
        )

    def _logits(self, examples: Iterable[Example], fast: bool) -> Iterator[tuple[list[Example], Tensor]]:
        """Windows of examples with their logits, to which `fast` adds a column."""
        if fast:
            check_fast_path(self.model)
        compute = partial(fast_logits, self.model, self._runner) if fast else partial(compute_logits, self._runner())
        with _evaluating(self.model):
            yield from stream_rows(compute, Featurizer(self.tokenizer, self.model.config), examples, "Predicting")

    def _all_logits(self, examples: Iterable[Example], fast: bool) -> Tensor:
        width = self.model.config.num_labels
        return torch.cat([torch.empty(0, width), *(rows[:, :width] for _, rows in self._logits(examples, fast))])


@contextmanager
def _evaluating(model: PreTrainedModel) -> Iterator[None]:
    was_training = model.training
    try:
        model.eval()
        yield
    finally:
        model.train(was_training)


def explain(
    model: PathName | PreTrainedModel,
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
        predictor = Predictor.from_pretrained(model)
    elif tokenizer is None and not model.name_or_path:
        raise GraphpoolError("This model was not loaded from a checkpoint, so pass its tokenizer as tokenizer=.")
    else:
        predictor = Predictor(model, tokenizer or load_tokenizer(model.name_or_path, model.config), backend="torch")
    explanations = predictor.explain(
        [texts] if isinstance(texts, str) else texts, pairs=pairs, label=label, any_pairing=True
    )
    return explanations[0] if isinstance(texts, str) else explanations
