"""The `graphpool` command and its subcommands."""

import typer

from . import experiments, predict, train

app = typer.Typer(
    help="Train and run text classifiers with a graph on any Hugging Face encoder.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for function in (
    train.train,
    predict.predict,
    predict.evaluate,
    predict.explain,
    experiments.compare,
    experiments.tune,
    train.init,
    train.recipes,
):
    app.command()(function)


def main() -> None:
    app(prog_name="graphpool")
