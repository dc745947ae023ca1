"""The `graphpool` command and its subcommands."""

import typer

from . import predict, train

app = typer.Typer(
    help="Train and run text classifiers with a graph on any Hugging Face encoder.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for function in (train.train, predict.predict, predict.evaluate, train.init, train.recipes):
    app.command()(function)


def main() -> None:
    app(prog_name="graphpool")
