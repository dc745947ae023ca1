"""The commands that run a trained model: predict, evaluate and explain."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from . import options as o
from .console import command, print_result


def load_for_texts(parameters: dict[str, Any]) -> tuple[Any, str | None, Any]:
    """The classifier, the id column and the examples that a command's parameters name."""
    from graphpool.data.texts import stream_examples
    from graphpool.inference.checkpoint import load_classifier

    classifier = load_classifier(parameters["model"])
    options = classifier.read_options(o.read_options(parameters))
    return classifier, *stream_examples(parameters["data"], options, parameters["split"], classifier.reads_pairs)


@command
def predict(
    model: o.Checkpoint,
    data: o.Data,
    output: o.OutputFile = None,
    file_format: Annotated[
        o.FileFormat | None, typer.Option("--format", help="By default, csv for a .csv output and otherwise jsonl.")
    ] = None,
    overwrite: o.Overwrite = False,
    text_column: o.TextColumn = None,
    pair_column: o.PairColumn = None,
    id_column: o.IdColumn = None,
    encoding: o.Encoding = None,
    subset: o.Subset = None,
    split: o.Split = None,
    plain_text: o.PlainText = None,
) -> None:
    """Write one prediction for each text, in input order."""
    parameters = dict(locals())
    from graphpool.inference import prediction, writers
    from graphpool.storage import check_output_file

    chosen_format = writers.choose_format(output, file_format)
    if output:
        check_output_file(output, overwrite)
    classifier, id_key, examples = load_for_texts(parameters)
    writers.write_records(prediction.predict(classifier, examples, id_key), output, chosen_format)


@command
def evaluate(
    model: o.Checkpoint,
    data: o.Data,
    text_column: o.TextColumn = None,
    pair_column: o.PairColumn = None,
    label_column: o.LabelColumn = None,
    problem_type: o.ProblemType = None,
    encoding: o.Encoding = None,
    subset: o.Subset = None,
    split: o.Split = None,
) -> None:
    """Score a model on labelled texts."""
    parameters = dict(locals())
    from graphpool.inference.checkpoint import load_classifier
    from graphpool.processes import is_main_process
    from graphpool.training.evaluation import evaluate_classifier

    from .score_tables import show_score_tables

    evaluation = evaluate_classifier(load_classifier(model), data, o.read_options(parameters), split)
    if is_main_process():
        show_score_tables(evaluation)
    print_result(evaluation.scores() | {"texts": len(evaluation.references)})


@command
def explain(
    model: o.Checkpoint,
    data: o.Data,
    label: Annotated[str | None, typer.Option(metavar="NAME", help="By default, each text's most likely.")] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a page that shows it all.")] = None,
    output: o.OutputFile = None,
    overwrite: o.Overwrite = False,
    text_column: o.TextColumn = None,
    pair_column: o.PairColumn = None,
    id_column: o.IdColumn = None,
    encoding: o.Encoding = None,
    subset: o.Subset = None,
    split: o.Split = None,
    plain_text: o.PlainText = None,
) -> None:
    """Score the passages or words that decided each prediction."""
    parameters = dict(locals())
    from graphpool import GraphpoolError, processes, storage
    from graphpool.inference import explaining, prediction, report, writers

    processes.require_one_process("explain")
    if writers.choose_format(output, None) == "csv" or (output and html and output.resolve() == html.resolve()):
        raise GraphpoolError("explain writes JSON Lines to --output, and the page to another file with --html.")
    for path in filter(None, (output, html)):
        storage.check_output_file(path, overwrite)
    classifier, id_key, examples = load_for_texts(parameters)
    explainer, shown = explaining.Explainer(classifier, label), []

    def records() -> Iterator[dict[str, Any]]:
        with processes.progress_bar("Explaining", None, "texts") as bar:
            for example in examples:
                explanation = explainer(example)
                if html:
                    shown.append(explanation)
                bar.update()
                yield prediction.with_id(explanation.to_dict(), example, id_key)

    writers.write_records(records(), output)
    explainer.featurizer.report_truncation()
    if html:
        storage.write_text(html, report.render_page(shown))
