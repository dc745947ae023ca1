"""What every job has to provide."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from ..data.texts import Example
from ..encoding.features import Features, Featurizer
from ..explanations.explainer import Explainer, LocatedTokens
from ..writers.records import Output, write_records
from .source_fields import SourceFields

Result = TypeVar("Result")

# The names of a record's fields, in order, each with None. A field that takes several columns of a table shows them:
# a dict has its keys, and a list has its length.
Schema = dict[str, Any]


class Block(NamedTuple):
    """Consecutive texts that are tokenized, and ready for the model."""

    examples: list[Example]
    features: list[Features]
    located_tokens: Sequence[LocatedTokens] = ()  # only for a job that points at places in the texts

    @classmethod
    def to_explain(cls, examples: list[Example], explainer: Explainer) -> "Block":
        """Returns the examples as a block that also has their `located_tokens`."""
        located = [explainer.tokenize(example) for example in examples]
        return cls(examples, [tokens.features for tokens in located], located)


class Job(ABC, Generic[Result]):
    """One kind of work that a model does on each text. `Result` is what it computes for a block of texts."""

    description: str  # for the progress bar
    featurizer: Featurizer
    block_characters: int  # a block ends with the text that brings it to this size

    def tokenize(self, examples: list[Example]) -> Block:
        """Returns the examples as a block. It runs on another thread, while the block before is computed."""
        return Block(examples, self.featurizer(examples))

    @abstractmethod
    def compute(self, block: Block) -> Result:
        """Runs the model on a block. It must not encode text, as a tokenizer cannot serve two threads at once."""

    def finish(self) -> None:
        """Gives the warnings about the job as a whole, after this process's last block."""
        self.featurizer.report_truncation()


class RecordJob(Job[Result]):
    """A job that can write one record for each text, and can resume doing so after a stop."""

    @abstractmethod
    def schema(self) -> Schema:
        """Returns the fields that `records` gives each text."""

    @abstractmethod
    def records(self, result: Result) -> Iterable[Mapping[str, Any]]:
        """Returns the record of each text of a block, without the fields that join it to its source."""

    @abstractmethod
    def identity(self) -> tuple[object, ...]:
        """Returns the job's name and the options that its records depend on.

        A stopped job has this on disk. So a new option must be left out where it has its default value.
        """

    def entries(self, block: Block, result: Result, source: SourceFields) -> list[dict[str, Any]]:
        """Returns all that `write` needs of each text of a block, in a form that JSON can hold."""
        records = zip(self.records(result), block.examples, strict=True)
        return [source.join(record, example) for record, example in records]

    def watch(self, entries: Iterable[dict[str, Any]]) -> Iterable[dict[str, Any]]:
        """Passes on the entries of the whole job, from every process and from before any stop, and may judge them."""
        return entries

    def write(self, entries: Iterable[dict[str, Any]], output: Output, file_format: str, source: SourceFields) -> None:
        """Writes the entries of all the texts, which come in the order of the input."""
        write_records(entries, output, file_format, like=source.schema)
