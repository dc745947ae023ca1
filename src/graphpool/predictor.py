"""A trained model with its tokenizer, and all that can be done with them."""

import copy
import logging
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, Unpack, cast, overload

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

from .assembly.location import Location
from .assembly.pretrained import explaining_load_errors, load_classifier
from .configuration.errors import GraphpoolError
from .encoding.backends import TORCH, predicting_backend
from .encoding.fingerprint import weights_state
from .explanations.evidence import Explanation
from .families import reads_layers
from .jobs.call_checks import checked_keywords, warn_unused, warn_unused_overwrite
from .jobs.destination import Destination, model_digest
from .jobs.embed import EmbedJob
from .jobs.explain import ExplainJob, check_explain_outputs
from .jobs.inputs import TextKeywords, read_labelled, read_texts, reads_pairs
from .jobs.logits import LogitsJob
from .jobs.predict import PredictJob, PredictOptions
from .jobs.promises import Reviewer, ReviewOptions
from .jobs.source_fields import SourceFields
from .keywords import BackendName, PathName, ReadingKeywords
from .migrations import migrate_training_record, promises_of, read_training_record
from .modeling.tokenization import load_tokenizer
from .novelty.measure import NOVELTY_FILE, Novelty, load_novelty
from .pages.tables import html_table
from .publishing.hub import check_can_push, push
from .publishing.output_folder import RECORD_FILE, OutputFolder, files_to_write, write_model
from .readers.sources import is_one_text
from .readers.table import listing
from .results import Embeddings, Prediction, Records, Scores
from .runtime.messages import option, reporting
from .runtime.processes import check_device, default_device, is_main_process, require_one_process
from .runtime.storage import cache_folder
from .task import Task
from .writers.records import Output

if TYPE_CHECKING:
    from .data.labelled_data import LabelledData
    from .jobs.evaluate import ScoredModel

logger = logging.getLogger(__name__)

FormatName = Literal["jsonl", "csv", "xlsx", "parquet"]
SpanKind = Literal["sentences", "chunks", "words"]

_TEXT_KEYWORDS = TextKeywords.__optional_keys__


class _ConvertedModel(NamedTuple):
    """A model on another back end than torch."""

    model: PreTrainedModel
    source_state: object  # changes when the weights that it was converted from do


class Predictor:
    """A trained classifier, from `graphpool.train` or `Predictor.from_pretrained`.

    Wherever a method takes `texts`, that is a string, a sequence of strings or of pairs, or anything that `train`
    takes as data. A string is taken for a path only if it looks like one and exists. The `reading` keywords are those
    of `load_data`, and also `pairs` (a second text for each), `split` (the one to read) and `keep_columns` (columns
    to copy into each record).

    Args:
        model: A transformers model for sequence classification.
        tokenizer: Its tokenizer.
        training: The record of its training, if `train` made it.
        backend: As in `from_pretrained`.
        cache: The cache folder, in place of GRAPHPOOL_CACHE or the user's own.
        novelty: The model's prototypes, which `from_pretrained` reads from novelty.safetensors.

    Attributes:
        model: The stock transformers model.
        tokenizer: Its tokenizer.
        training: The record of the run, as in training.json. It is empty for a model that a script trained.

    Example:
        predictor = graphpool.Predictor.from_pretrained("my-model")
        print(predictor.predict("I was charged twice.")[0]["label"])
    """

    def __init__(
        self,
        model: PreTrainedModel,
        tokenizer: PreTrainedTokenizerBase,
        training: dict[str, Any] | None = None,
        backend: BackendName | None = None,
        cache: PathName | None = None,
        novelty: Novelty | None = None,
    ) -> None:
        self.model = model
        self.tokenizer = tokenizer
        self.training = migrate_training_record(training or {})
        self._backend = backend
        self._cache = cache
        self._converted: _ConvertedModel | None = None
        self._reviewer = Reviewer(novelty or {})
        # A back end that cannot run this model is refused now, and not at the first text.
        predicting_backend(model, backend)

    @classmethod
    @reporting()
    @checked_keywords()
    def from_pretrained(
        cls,
        name: PathName,
        *,
        device: str | torch.device | None = None,
        backend: BackendName | None = None,
        revision: str | None = None,
        token: str | bool | None = None,
        cache_dir: PathName | None = None,
        local_files_only: bool = False,
        subfolder: str = "",
        trust_remote_code: bool = False,
    ) -> Self:
        """Loads a trained model.

        Args:
            name: The model's folder, or its repository on the Hub.
            device: Where it runs. By default, that is the accelerator if there is one.
            backend: "torch" (float32), "int8" or "bf16". By default, a model that was trained in one of the last two
                runs in the one that suits the device.
            revision: The repository's branch, tag or commit. By default, that is its main branch.
            token: A Hub token, in place of the one that you are logged in with. False sends none.
            cache_dir: Where downloaded files are kept, in place of the Hub client's own cache.
            local_files_only: Use only files that were downloaded before.
            subfolder: Where the model is inside the folder or the repository.
            trust_remote_code: Run the code that an encoder or another library's model brings. graphpool's own
                classes never need this, as the installed ones are used.

        Returns:
            The predictor.

        Example:
            predictor = graphpool.Predictor.from_pretrained("my-model", device="cpu")
        """
        location = Location(
            os.fspath(name), revision, token, cache_dir, local_files_only, subfolder or "", trust_remote_code
        )
        device = check_device(device)
        model, tokenizer = load_classifier(location)
        training = _training_record_of(location)
        predictor = cls(model.to(device), tokenizer, training, backend, novelty=_novelty_of(location, training))
        _warn_of_other_weights(predictor, location)
        if backend != TORCH.name and not reads_layers(model):
            warn_unused("this model does not run its encoder's layers", backend=backend)
        return predictor

    @property
    def labels(self) -> list[str]:
        """Names the labels that the model knows.

        Returns:
            The labels in the order of the model's outputs. A regression model has none.

        Example:
            print(dict(zip(predictor.labels, predictor.predict_proba("I was charged twice.")[0])))
        """
        return list(Task.of(self.model.config).labels)

    @property
    def checksum(self) -> str:
        """Identifies the model by all that decides its answers: its weights, and any thresholds.

        Returns:
            Eight hexadecimal digits. They change when the model is trained further or calibrated, but not when it is
            saved or moved.

        Example:
            print(predictor.checksum)
        """
        return self._reviewer.checksum(self.model)

    @reporting()
    @checked_keywords(_TEXT_KEYWORDS)
    def predict(
        self,
        texts: Any,
        *,
        fast: bool = False,
        top_k: int | None = None,
        evidence: int | None = None,
        min_accuracy: float | None = None,
        min_recall: Mapping[str, float] | None = None,
        max_novelty: float | None = None,
        output: Output | None = None,
        format: FormatName | None = None,
        overwrite: bool = False,
        resume: bool = False,
        **reading: Unpack[TextKeywords],
    ) -> Records[Prediction]:
        """Predicts the label, the labels or the number of each text.

        Args:
            texts: One text, a sequence of texts or of pairs, or anything that `train` takes as data.
            fast: A blend runs its encoder only where its cheap terms are unsure. `path` is then "fast" or "full".
            top_k: Keep only this many of the `scores`, the best first.
            evidence: Add this many of the best quotations, as `evidence`.
            min_accuracy: Set `review` on the rows that a person should check, so that the others reach this accuracy.
                It also applies a `max_novelty` of 0.95, unless that is given.
            min_recall: Set `review` so that, for each label named, this share of its texts get it or are reviewed.
            max_novelty: Add `novelty`, and set `review` where it is higher than this. About 5% of ordinary texts pass
                0.95, and most texts that fit no label do.
            output: A file or an open stream. The records go there, and none is kept in memory.
            format: "jsonl", "csv", "xlsx" or "parquet". By default, the file's extension decides.
            overwrite: Replace `output` if it exists.
            resume: Continue the stopped job that was writing `output`, or refuse if that was another job.
            **reading: How to read the texts. `Predictor` lists these keywords.

        Returns:
            One `Prediction` for each text, in order, or none with `output`. A document that cannot be read has an
            `error` in place of its scores, and the result's `unreadable` counts those.

        Example:
            for prediction in predictor.predict(["I was charged twice.", "Where is my card?"]):
                print(prediction["label"], prediction["score"])
        """
        destination = Destination(output, format, overwrite, resume)
        warn_unused_overwrite(overwrite, output)
        options = PredictOptions(fast, top_k, evidence, ReviewOptions(min_accuracy, min_recall, max_novelty))
        options.check(Task.of(self.model.config))
        rules = self._reviewer.rules(self.model, self.training, options.review, fast)
        source = read_texts(self.model.config, texts, reading, keeps_errors=True)
        with _evaluating(self.model):
            job = PredictJob(self.model, self._runner, self.tokenizer, options, rules)
            records = destination.deliver(job, source, self._identity)
        notices = rules.unreachable() if rules else ()
        schema = SourceFields(source, job.schema()).schema
        return Records(cast(list[Prediction], records), source.unreadable, notices, schema=schema, ranked=bool(top_k))

    @reporting()
    @checked_keywords(_TEXT_KEYWORDS)
    def logits(self, texts: Any, *, fast: bool = False, **reading: Unpack[TextKeywords]) -> Tensor:
        """Computes the model's raw outputs.

        Args:
            texts: As in `predict`.
            fast: As in `predict`.
            **reading: How to read the texts. `Predictor` lists these keywords.

        Returns:
            A tensor [texts, labels] on the CPU.

        Example:
            best = predictor.logits(["I was charged twice.", "Where is my card?"]).argmax(dim=1)
        """
        source = read_texts(self.model.config, texts, reading, gives_records=False)
        with _evaluating(self.model):
            return LogitsJob(self.model, self._runner, self.tokenizer, fast).all_logits(source.examples, source.total)

    @checked_keywords(_TEXT_KEYWORDS)
    def predict_proba(self, texts: Any, *, fast: bool = False, **reading: Unpack[TextKeywords]) -> NDArray[np.float64]:
        """Computes the probability of each label. A regression model has none, and refuses.

        Args:
            texts: As in `predict`.
            fast: As in `predict`.
            **reading: How to read the texts. `Predictor` lists these keywords.

        Returns:
            An array [texts, labels], whose columns are in the order of `labels`.

        Example:
            frame[predictor.labels] = predictor.predict_proba(frame["text"])
        """
        problem_type = Task.of(self.model.config).problem_type
        if not problem_type.has_labels:
            raise GraphpoolError("A regression model gives no probabilities. Call predict.")
        return problem_type.scores(self.logits(texts, fast=fast, **reading).double()).numpy()

    @reporting()
    @checked_keywords(_TEXT_KEYWORDS)
    def evaluate(
        self,
        data: Any,
        *,
        split: str | None = None,
        against: "Predictor | PathName | None" = None,
        fast: bool = False,
        html: PathName | None = None,
        errors: PathName | None = None,
        overwrite: bool = False,
        **reading: Unpack[ReadingKeywords],
    ) -> Scores:
        """Scores the model on labelled texts.

        Args:
            data: Anything that `train` takes as data.
            split: The split to score, where the data has several. By default, that is the test split.
            against: An older model to compare this one with, on the same rows: a `Predictor`, a folder or a Hub id.
                The two may have different labels, which are matched by name.
            fast: As in `predict`. It applies to this model, and not to the one in `against`.
            html: A report to write.
            errors: A table of the mistakes to write, with the most confident first.
            overwrite: Replace those two files if they exist.
            **reading: The keywords of `load_data`, such as `text_column` and `label_column`.

        Returns:
            The metrics by name, and the number of `texts`. With `against`, there is also a `ModelChange` under that
            name, which says what got better and what got worse.

        Example:
            print(predictor.evaluate("test.csv", html="report.html")["accuracy"])
        """
        # scikit-learn takes a second to import, which predicting should not wait for.
        from .jobs.evaluate import score_model
        from .publishing.reports import Reports

        reports = Reports(html, errors, overwrite)
        warn_unused_overwrite(overwrite, html, errors)
        old = None
        if against is not None:
            old = self._older_predictor(against)._for_scoring(fast=False)
        return score_model(self._for_scoring(fast), old, data, split, reading, reports)

    @reporting()
    @checked_keywords(ReadingKeywords.__optional_keys__)
    def calibrate(
        self,
        data: Any,
        *,
        split: str | None = None,
        output: PathName | None = None,
        overwrite: bool = False,
        **reading: Unpack[ReadingKeywords],
    ) -> Self:
        """Refits the probabilities, the thresholds, the prototypes and the promises on your own held-out rows.

        It needs no training data, and works for any model, also one that a script trained or trained further.

        Args:
            data: Labelled texts that the model was not trained on, in any form that `train` takes. They should be a
                random sample of the texts that it will get.
            split: The split to use, where the data has several. By default, that is the test split.
            output: A folder to save the calibrated model in.
            overwrite: Replace what graphpool wrote in `output`.
            **reading: The keywords of `load_data`, such as `label_column` and `group_column`.

        Returns:
            A new predictor. This one stays as it is.

        Example:
            calibrated = predictor.calibrate("this-month.csv")
            calibrated.predict(new_texts, min_accuracy=0.95)
        """
        # SciPy and scikit-learn take a second to import, which predicting should not wait for.
        from .jobs.calibrate import Calibrated, calibrate

        require_one_process("calibrate")
        warn_unused_overwrite(overwrite, output)
        if output is not None:
            OutputFolder(output, overwrite=overwrite).check()
        labelled = read_labelled(self.model.config, data, split, reading)
        earlier = Calibrated(self.model, self.training, self._reviewer.novelty)
        if self._was_trained_further():
            earlier = Calibrated(self.model, training={}, novelty={})
        with _evaluating(self.model):
            model, training, novelty = calibrate(earlier, self._runner(), self.tokenizer, labelled)
        calibrated = type(self)(model, copy.deepcopy(self.tokenizer), training, self._backend, self._cache, novelty)
        if output is not None:
            calibrated.save_pretrained(output)
        return calibrated

    @overload
    def explain(
        self,
        texts: str,
        *,
        label: str | int | None = None,
        spans: SpanKind | None = None,
        html: PathName | None = None,
        output: None = None,
        overwrite: bool = False,
        **reading: Unpack[TextKeywords],
    ) -> Explanation: ...

    @overload
    def explain(
        self,
        texts: Any,
        *,
        label: str | int | None = None,
        spans: SpanKind | None = None,
        html: PathName | None = None,
        output: Output | None = None,
        overwrite: bool = False,
        resume: bool = False,
        **reading: Unpack[TextKeywords],
    ) -> list[Explanation]: ...

    @reporting()
    @checked_keywords(_TEXT_KEYWORDS)
    def explain(
        self,
        texts: Any,
        *,
        label: str | int | None = None,
        spans: SpanKind | None = None,
        html: PathName | None = None,
        output: Output | None = None,
        overwrite: bool = False,
        resume: bool = False,
        **reading: Unpack[TextKeywords],
    ) -> Explanation | list[Explanation]:
        """Scores the sentences (HiPool) or the words (any other model) of each text by how much they support a label.

        Args:
            texts: As in `predict`. A type checker takes any string for one text, so give it a file as a `Path`.
            label: A label's name or output number. By default, each text's most likely label.
            spans: "chunks" scores HiPool's chunks in place of its sentences.
            html: A page to write, which shows all the explanations.
            output: A file or an open stream. The explanations go there as JSON Lines, and are kept in memory only
                for `html`.
            overwrite: Replace `output` and `html` if they exist.
            resume: Continue the stopped job that was writing `output`, or refuse if that was another job.
            **reading: How to read the texts. `Predictor` lists these keywords.

        Returns:
            An `Explanation` for one text, or else a list of them. With `output` and no `html`, the list is empty.

        Example:
            for quotation in predictor.explain("I was charged twice. Please call me back.").quotations(3):
                print(quotation["text"], quotation["score"])
        """
        destination = Destination(output, None, overwrite, resume)
        check_explain_outputs(destination, html)
        warn_unused_overwrite(overwrite, output, html)
        source = read_texts(self.model.config, texts, reading, gives_records=output is not None)
        with _evaluating(self.model):
            job = ExplainJob(self._runner(), self.tokenizer, label, spans, html)
            if output is None:
                explanations = job.all_explanations(source)
            else:
                destination.deliver(job, source, self._identity)
                explanations = job.shown
        if explanations and is_one_text(texts):
            return explanations[0]
        return explanations

    @reporting()
    @checked_keywords(_TEXT_KEYWORDS)
    def embed(
        self,
        texts: Any,
        *,
        output: Output | None = None,
        format: FormatName | None = None,
        overwrite: bool = False,
        resume: bool = False,
        **reading: Unpack[TextKeywords],
    ) -> Embeddings:
        """Gives each text a vector: the mean of the encoder's last layer over the whole text.

        Args:
            texts: As in `predict`. Any model takes both single texts and pairs.
            output: A file or an open stream. Each vector goes there as a record's `embedding`, and none is kept in
                memory.
            format: As in `predict`.
            overwrite: As in `predict`.
            resume: As in `predict`.
            **reading: How to read the texts. `Predictor` lists these keywords.

        Returns:
            A float32 array [texts, width]. With `output`, it has no rows.

        Example:
            first, second = predictor.embed(["I was charged twice.", "You billed me two times."])
        """
        destination = Destination(output, format, overwrite, resume)
        warn_unused_overwrite(overwrite, output)
        source = read_texts(self.model.config, texts, reading, any_pairing=True, gives_records=output is not None)
        with _evaluating(self.model):
            job = EmbedJob(self._runner(), self.tokenizer)
            if output is None:
                return job.all_vectors(source.examples, source.total).numpy()
            destination.deliver(job, source, self._identity)
        return np.empty((0, job.width), np.float32)

    @reporting()
    @checked_keywords()
    def save_pretrained(self, folder: PathName) -> None:
        """Saves the model, its tokenizer and its card.

        Args:
            folder: Where they go. They replace an earlier model there, and no other file.

        Example:
            predictor.save_pretrained("my-model")
        """
        output = OutputFolder(folder)
        output.check(may_hold_files=True)
        with output.working({}, files_to_write(self.model.config.model_type, trained=bool(self.training))):
            if is_main_process():
                output.publish(self._write)

    @reporting()
    @checked_keywords()
    def push_to_hub(self, repository: str, *, private: bool = False) -> None:
        """Uploads what `save_pretrained` writes, in one commit.

        Args:
            repository: The repository's name, with or without its owner.
            private: Make a new repository private, and refuse a public one.

        Example:
            predictor.push_to_hub("ticket-router", private=True)
        """
        repository = check_can_push(repository, private)
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            self._write(folder, repository)
            files = [path.name for path in folder.iterdir()]
            push(folder, files, repository, private, "The model is still in memory, so try again.")

    @reporting()
    @checked_keywords()
    def export(
        self,
        output: PathName,
        *,
        backend: Literal["torch", "int8"] = "torch",
        pairs: bool = False,
        overwrite: bool = False,
    ) -> None:
        """Writes model.onnx, tokenizer.json and labels.json, which run without torch, and checks them.

        Args:
            output: A folder other than the model's own.
            backend: "torch" for float32, or "int8".
            pairs: The model reads pairs. One that `train` made knows that itself.
            overwrite: Replace an earlier export in `output`.

        Example:
            predictor.export("my-model-onnx", backend="int8")
        """
        from .publishing.onnx_export import EXPORT_FILES, build_export

        require_one_process("export")
        if (Path(output) / "model.safetensors").exists():
            raise GraphpoolError(
                f"An export would replace tokenizer.json in the model's own folder. Choose another {option('output')}."
            )
        pairs = pairs or bool(reads_pairs(self.model.config))
        folder = OutputFolder(output, overwrite=overwrite)
        folder.check()
        with folder.working({}, EXPORT_FILES), _evaluating(self.model):
            folder.publish(build_export(self.model, self.tokenizer, backend, pairs))

    def for_another_thread(self) -> Self:
        """Makes a predictor that can work while this one does. A tokenizer cannot serve two threads at once.

        Returns:
            A predictor that shares this one's weights, and has a tokenizer of its own.

        Example:
            threading.Thread(target=predictor.for_another_thread().predict, args=[texts]).start()
        """
        # Converting the model now lets the two share the result.
        self._runner()
        twin = type(self)(self.model, copy.deepcopy(self.tokenizer), self.training, self._backend, self._cache)
        twin._converted = self._converted
        twin._reviewer = self._reviewer
        return twin

    def __repr__(self) -> str:
        task = Task.of(self.model.config)
        labels = f", labels: {listing(task.labels)}" if task.labels else ""
        return f"Predictor({type(self.model).__name__}, {task.problem_type.short_name}{labels})"

    def _repr_html_(self) -> str:
        record = self._valid_record()
        rows = [{"split": split, **scores} for split, scores in record.get("scores", {}).items()]
        return html_table(rows, repr(self)) + html_table(record.get("terms", []))

    def __reduce__(self) -> tuple[Any, ...]:
        # The model itself holds hooks that cannot be pickled, so its class, config and weights stand in for it.
        tensors = {name: tensor.cpu().clone().contiguous() for name, tensor in self.model.state_dict().items()}
        on_cpu = self.model.device.type == "cpu"
        model_parts = (type(self.model), self.model.config, safetensors.torch.save(tensors), on_cpu)
        others = (self.tokenizer, self.training, self._backend, self._cache, self._reviewer.novelty)
        return type(self)._unpickle, (*model_parts, *others)

    @classmethod
    @reporting()
    def _unpickle(cls, model_class: Any, config: PreTrainedConfig, weights: bytes, on_cpu: bool, *others: Any) -> Self:
        """Rebuilds a pickled predictor. Stored pickles name this method, and give its arguments in this order."""
        model = model_class.from_pretrained(None, config=config, state_dict=safetensors.torch.load(weights))
        if not on_cpu:
            model = model.to(default_device())
        return cls(model, *others)

    def _write(self, folder: Path, repository: str | None = None) -> None:
        """Saves the model's files in an empty folder. The card's example loads it from any `repository`."""
        is_outdated = self._was_trained_further()
        write_model(folder, self.model, self.tokenizer, self.training, repository, self._reviewer.novelty, is_outdated)

    def _was_trained_further(self) -> bool:
        return self._reviewer.was_trained_further(self.model, self.training)

    def _valid_record(self) -> dict[str, Any]:
        """Returns the record of training, or nothing if it describes other weights than the model has now."""
        return {} if self._was_trained_further() else self.training

    def _runner(self) -> PreTrainedModel:
        """Returns the model on its back end. It is converted again if the caller has changed or moved the weights."""
        backend = predicting_backend(self.model, self._backend)
        if backend is TORCH:
            return self.model
        state = weights_state(self.model)
        if self._converted is None or self._converted.source_state != state:
            with _evaluating(self.model):
                self._converted = _ConvertedModel(backend.wrap(self.model, cache_folder(self._cache)), state)
        return self._converted.model

    def _test_logits(self, labelled: "LabelledData", fast: bool) -> Tensor:
        """Returns the logits [texts, outputs] of the split "test" of labelled data."""
        with _evaluating(self.model):
            job = LogitsJob(self.model, self._runner, self.tokenizer, fast)
            return job.all_logits(labelled.examples("test"), len(labelled.splits["test"]))

    def _for_scoring(self, fast: bool) -> "ScoredModel":
        from .jobs.evaluate import ScoredModel

        return ScoredModel(self.model.config, self._valid_record(), partial(self._test_logits, fast=fast))

    def _older_predictor(self, against: object) -> "Predictor":
        """Returns the predictor that `against` is or names. One that has to be loaded goes on this one's device."""
        if isinstance(against, Predictor):
            return against
        if isinstance(against, str | os.PathLike):
            return Predictor.from_pretrained(against, device=self.model.device)
        raise GraphpoolError(
            f"{option('against')} takes a Predictor, a model's folder or a Hub id, and not a {type(against).__name__}."
        )

    def _identity(self) -> dict[str, str]:
        """Returns what must be the same of two predictors for one to continue the other's job."""
        backend = predicting_backend(self.model, self._backend)
        return {"model": model_digest(self.model, self.tokenizer), "back end": backend.name}


@contextmanager
def _evaluating(model: PreTrainedModel) -> Iterator[None]:
    """Turns dropout off for the block, and then leaves the model as it was."""
    was_training = model.training
    try:
        model.eval()
        yield
    finally:
        if was_training:
            model.train()


def _training_record_of(location: Location) -> dict[str, Any] | None:
    """Returns the record of training in a folder or a Hub repository, or None if it has none."""
    path = location.file(RECORD_FILE)
    return None if path is None else read_training_record(path)


def _warn_of_other_weights(predictor: Predictor, location: Location) -> None:
    """Warns if the record holds a checksum that the loaded model does not have. Training further also causes that."""
    recorded = promises_of(predictor.training).get("checksum")
    if recorded is not None and recorded != predictor.checksum:
        logger.warning(
            f"{location}/model.safetensors does not match the checksum in {RECORD_FILE}, so the scores there are not "
            "this model's. Unless you trained it further or changed its thresholds, the file is damaged: copy or "
            "download it again. If you did, `calibrate` renews the record."
        )


def _novelty_of(location: Location, training: dict[str, Any] | None) -> Novelty:
    """Returns the measures of novelty in a folder or a Hub repository, if its record says that it has some."""
    if not promises_of(training or {}).get("has_novelty"):
        return {}
    path = location.file(NOVELTY_FILE)
    if path is None:
        return {}
    with explaining_load_errors(location):
        return load_novelty(path)


@overload
def explain(  # type: ignore[overload-overlap]
    model: PathName | PreTrainedModel,
    texts: str,
    *,
    pairs: str | Sequence[str] | None = None,
    label: str | int | None = None,
    tokenizer: PreTrainedTokenizerBase | None = None,
    spans: SpanKind | None = None,
) -> Explanation: ...


@overload
def explain(
    model: PathName | PreTrainedModel,
    texts: Sequence[str],
    *,
    pairs: str | Sequence[str] | None = None,
    label: str | int | None = None,
    tokenizer: PreTrainedTokenizerBase | None = None,
    spans: SpanKind | None = None,
) -> list[Explanation]: ...


@reporting()
@checked_keywords()
def explain(
    model: PathName | PreTrainedModel,
    texts: str | Sequence[str],
    *,
    pairs: str | Sequence[str] | None = None,
    label: str | int | None = None,
    tokenizer: PreTrainedTokenizerBase | None = None,
    spans: SpanKind | None = None,
) -> Explanation | list[Explanation]:
    """Scores the sentences (HiPool) or the words (any other model) of each text by how much they support a label.

    Args:
        model: A trained classifier, or its folder or Hub id.
        texts: One text or several. A string is never taken for a path.
        pairs: The second text of each pair.
        label: A label's name or output number. By default, each text's most likely label.
        tokenizer: Needed only for a model that was not loaded from a checkpoint with its tokenizer.
        spans: "chunks" scores HiPool's chunks in place of its sentences.

    Returns:
        An `Explanation` for one text, or a list of them for several.

    Example:
        explanation = graphpool.explain("my-model", "I was charged twice. Please call me back.")
        print(explanation.label, explanation.quotations(1))
    """
    predictor = _predictor_for(model, tokenizer)
    several = [texts] if isinstance(texts, str) else texts
    source = read_texts(predictor.model.config, several, {"pairs": pairs}, any_pairing=True)
    with _evaluating(predictor.model):
        job = ExplainJob(predictor._runner(), predictor.tokenizer, label, spans, html=None)
        explanations = job.all_explanations(source)
    return explanations[0] if isinstance(texts, str) else explanations


def _predictor_for(model: PathName | PreTrainedModel, tokenizer: PreTrainedTokenizerBase | None) -> Predictor:
    """Returns a predictor for a model's name, or one that runs a model in memory just as it is."""
    if isinstance(model, str | os.PathLike):
        return Predictor.from_pretrained(model)
    if tokenizer is None:
        if not model.name_or_path:
            raise GraphpoolError("This model was not loaded from a checkpoint, so pass its tokenizer as tokenizer=.")
        tokenizer = load_tokenizer(model.name_or_path, model.config)
    return Predictor(model, tokenizer, backend="torch")
