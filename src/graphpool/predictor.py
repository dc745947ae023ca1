"""A trained model with its tokenizer, and all that can be done with them."""

import copy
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
from .encoding.backends import TORCH, predicting_backend
from .encoding.batching import compute_logits
from .encoding.embedding import Embedder
from .encoding.fast_path import check_fast_path, fast_logits
from .encoding.features import Features, Featurizer
from .explanations.evidence import Explanation
from .explanations.explainer import Explainer
from .jobs.answers import Answering
from .jobs.blocks import Work, all_blocks, block_characters
from .jobs.destinations import Destination, model_digest
from .jobs.source_fields import with_source
from .migrations import migrate_training_record, read_training_record
from .modeling.tokenization import load_tokenizer
from .pages.explanation_page import render_page
from .pages.tables import html_table
from .publishing.hub import check_can_push, push
from .publishing.output_folder import RECORD_FILE, OutputFolder, files_to_write, write_model
from .readers.sources import as_source, is_one_text
from .readers.table import ReadOptions, Row, listing
from .results import Records, Scores
from .runtime.messages import option, reporting
from .runtime.processes import check_device, default_device, is_main_process, require_one_process
from .runtime.progress import progress_bar
from .runtime.storage import cache_folder, check_output_file, write_text
from .task import REGRESSION, Task, trained_columns
from .writers.records import Output, choose_format, write_records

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
        self.model, self.tokenizer, self.training = model, tokenizer, migrate_training_record(training or {})
        self._backend, self._cache = backend, cache
        self._converted: tuple[Any, PreTrainedModel] | None = None
        predicting_backend(model, backend)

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
        return cls(model.to(device), tokenizer, read_training_record(Path(record)) if record else None, backend)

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
        top_k: int | None = None,
        evidence: int | None = None,
        min_accuracy: float | None = None,
        output: Output | None = None,
        format: str | None = None,
        overwrite: bool = False,
        resume: bool = False,
        **reading: Any,
    ) -> Records:
        """One record for each text, in order: `label`, `score` and `scores`; `labels` and `scores`; or `score`.

        Each also has its source `row`, and a copy of the `keep_columns`. A document that cannot be read has an `error`
        in place of the scores, and the result's `unreadable` counts those.

        Args:
            fast: A blend runs its encoder only where its cheap terms are unsure. `path` is then "fast" or "full".
            top_k: Keep only so many of the `scores`, the best first.
            evidence: Add the so many best quotations, as `evidence`.
            min_accuracy: Set `review` on the rows that a person should check, so that the others reach this accuracy.
            output: A file or an open stream. The records go there, and none is kept.
            format: "jsonl", "csv", "xlsx" or "parquet"; by default, the file's extension.
            resume: Continue the stopped job that was writing `output`, or refuse if it was another.
        """
        destination, config = Destination(output, format, overwrite, resume), self.model.config
        answering = Answering(config, self.training, fast, top_k, evidence, min_accuracy)
        source, work = self._read(texts, keeps_errors=True, **reading), self._scoring(fast)
        explainer = Explainer(self._runner(), self.tokenizer) if evidence else None

        def compute(block: list[Example], features: list[Features]) -> list[dict[str, Any]]:
            if explainer and evidence:
                explained = map(explainer.with_logits, block)
                results = [
                    next(answering.records(row)) | {"evidence": one.quotations(evidence)} for one, row in explained
                ]
            else:
                results = list(answering.records(work.compute(block, features)))
            return [with_source(result, example, source) for result, example in zip(results, block, strict=True)]

        like: Any = next(answering.records(torch.zeros(1, config.num_labels))) | ({"evidence": []} if evidence else {})
        like = with_source(like, Example("", "", row=Row("", {})), source) | (
            {"error": ""} if source.unreadable else {}
        )
        describe = partial(self._describe, "predict", fast, top_k, evidence, min_accuracy)
        with _evaluating(self.model):
            found = destination.deliver(work._replace(compute=compute), source, describe, like=like, ranked=bool(top_k))
        return Records(found, source.unreadable)

    @reporting()
    def logits(self, texts: Any, *, fast: bool = False, **reading: Any) -> Tensor:
        """The model's outputs [texts, labels], on the CPU."""
        source = self._read(texts, **reading)
        return self._all_logits(source.examples, source.total, fast)

    def predict_proba(self, texts: Any, *, fast: bool = False, **reading: Any) -> NDArray[np.float64]:
        """Probabilities [texts, labels], in the order of `labels`."""
        problem_type = Task.of(self.model.config).problem_type
        if problem_type is REGRESSION:
            raise GraphpoolError("A regression model gives no probabilities. Call predict.")
        return problem_type.scores(self.logits(texts, fast=fast, **reading).double()).numpy()

    @reporting()
    def evaluate(
        self,
        data: Any,
        *,
        split: str | None = None,
        fast: bool = False,
        html: PathName | None = None,
        errors: PathName | None = None,
        overwrite: bool = False,
        **reading: Any,
    ) -> Scores:
        """The metrics on labelled `data`, and the number of `texts`.

        `html` names a report to write, and `errors` a table of the mistakes, the most confident first.
        """
        # scikit-learn takes a second to import, which predicting should not wait for.
        from .evaluation.scoring import evaluate_logits
        from .publishing.reports import Reports

        config, reports = self.model.config, Reports(html, errors, overwrite)
        labelled = read_evaluation_data(data, self._options(reading), Task.of(config), split, self._reads_pairs)
        logits = self._all_logits(labelled.examples("test"), len(labelled.splits["test"]), fast)
        evaluation = evaluate_logits(logits, config, labelled, "test")
        reports.write(evaluation, self.training)
        scores = Scores(evaluation.scores(), texts=len(logits))
        scores.evaluation = evaluation
        return scores

    @reporting()
    def explain(
        self,
        texts: Any,
        *,
        label: str | int | None = None,
        spans: str | None = None,
        html: PathName | None = None,
        output: Output | None = None,
        overwrite: bool = False,
        **reading: Any,
    ) -> Any:
        """An `Explanation` for one string, or a list of them, of `label` or else of each text's most likely label.

        A HiPool model's `spans` are "sentences", or on request "chunks"; those of any other model are words.
        `html` names a page to write. With `output`, a file or an open stream, the results go there as JSON Lines.
        """
        require_one_process("explain")
        same_file = html and isinstance(output, str | os.PathLike) and Path(output).resolve() == Path(html).resolve()
        if choose_format(output, None, overwrite) != "jsonl" or same_file:
            raise GraphpoolError(f"explain writes JSON Lines to {option('output')}, and the page to another file.")
        if html:
            check_output_file(Path(html), overwrite)
        source = self._read(texts, **reading)
        explainer, kept = Explainer(self._runner(), self.tokenizer, label, spans), []

        def records() -> Iterator[dict[str, Any]]:
            for example in source.examples:
                explanation = explainer(example)
                kept.extend([explanation] if html or output is None else [])
                bar.update()
                yield with_source(explanation.to_dict(), example, source)

        with _evaluating(self.model), progress_bar("Explaining", source.total, "texts") as bar:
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
        resume: bool = False,
        **reading: Any,
    ) -> NDArray[np.float32]:
        """Vectors [texts, width]: the mean of the encoder's last layer over the whole of each text.

        With `output`, each goes there as a record with an `embedding`, as in `predict`, and none is kept in memory.
        """
        destination = Destination(output, format, overwrite, resume)
        source, embedder = self._read(texts, any_pairing=True, **reading), Embedder(self._runner(), self.tokenizer)
        work = Work("Embedding", embedder.featurizer, lambda _, some: embedder(some), block_characters(self.model))

        def records(block: list[Example], features: list[Features]) -> list[dict[str, Any]]:
            pairs = zip(embedder(features).tolist(), block, strict=True)
            return [with_source({"embedding": vector}, example, source) for vector, example in pairs]

        with _evaluating(self.model):
            if output is not None:
                destination.deliver(work._replace(compute=records), source, partial(self._describe, "embed"))
            blocks = all_blocks(work, source.examples, source.total) if output is None else ()
            return torch.cat([torch.empty(0, embedder.width), *blocks]).numpy()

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
        repository = check_can_push(repository, private)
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

    def for_another_thread(self) -> Self:
        """A predictor that shares the weights. A tokenizer cannot serve two threads at once."""
        self._runner()
        twin = type(self)(self.model, copy.deepcopy(self.tokenizer), self.training, self._backend, self._cache)
        twin._converted = self._converted
        return twin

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
        if (backend := predicting_backend(self.model, self._backend)) is TORCH:
            return self.model
        state = self.model.device, [(id(parameter), parameter._version) for parameter in self.model.parameters()]
        if self._converted is None or self._converted[0] != state:
            with _evaluating(self.model):
                self._converted = state, backend.wrap(self.model, cache_folder(self._cache))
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

    def _scoring(self, fast: bool) -> Work:
        """Gives logits, to which `fast` adds a column."""
        if fast:
            check_fast_path(self.model)
        compute = partial(fast_logits, self.model, self._runner) if fast else partial(compute_logits, self._runner())
        featurizer = Featurizer(self.tokenizer, self.model.config)
        # The fast path encodes about a third.
        return Work(
            "Predicting", featurizer, lambda _, some: compute(some), block_characters(self.model) * (1 + 2 * fast)
        )

    def _all_logits(self, examples: Iterable[Example], total: int, fast: bool) -> Tensor:
        width = self.model.config.num_labels
        with _evaluating(self.model):
            blocks = all_blocks(self._scoring(fast), examples, total)
            return torch.cat([torch.empty(0, width), *(rows[:, :width] for rows in blocks)])

    def _describe(self, *options: Any) -> dict[str, Any]:
        """What must be the same for one job to continue another, apart from the input."""
        backend = predicting_backend(self.model, self._backend).name
        return {"model": model_digest(self.model, self.tokenizer), "back end": backend, "set of options": repr(options)}


@contextmanager
def _evaluating(model: PreTrainedModel) -> Iterator[None]:
    was_training = model.training
    try:
        model.eval()
        yield
    finally:
        if was_training:
            model.train()


def explain(
    model: PathName | PreTrainedModel,
    texts: str | Sequence[str],
    *,
    pairs: str | Sequence[str] | None = None,
    label: str | int | None = None,
    tokenizer: PreTrainedTokenizerBase | None = None,
    spans: str | None = None,
) -> Explanation | list[Explanation]:
    """Score the sentences (HiPool) or the words (any other model) of each text by how much they support a label.

    Args:
        model: A trained classifier, or its folder or Hub id.
        texts: One text, which gives one `Explanation`, or several, which give a list.
        pairs: The second text of each pair.
        label: A label's name or output number. By default, each text's most likely label.
        tokenizer: Needed only for a model that was not loaded from a checkpoint with its tokenizer.
        spans: "chunks" scores HiPool's chunks in place of sentences.
    """
    if isinstance(model, str | os.PathLike):
        predictor = Predictor.from_pretrained(model)
    elif tokenizer is None and not model.name_or_path:
        raise GraphpoolError("This model was not loaded from a checkpoint, so pass its tokenizer as tokenizer=.")
    else:
        predictor = Predictor(model, tokenizer or load_tokenizer(model.name_or_path, model.config), backend="torch")
    explanations = predictor.explain(
        [texts] if isinstance(texts, str) else texts, pairs=pairs, label=label, spans=spans, any_pairing=True
    )
    return explanations[0] if isinstance(texts, str) else explanations
