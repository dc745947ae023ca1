"""The `graphpool` command and its subcommands."""

import io
import sys

import typer

from . import calibrating, running, training

app = typer.Typer(
    help="Train and run text classifiers with a graph on any Hugging Face encoder.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for function in (
    training.train,
    running.predict,
    running.evaluate,
    calibrating.calibrate,
    running.explain,
    running.embed,
    running.serve,
    running.export,
    training.suggest,
    training.audit,
    training.compare,
    training.tune,
    training.init,
    training.recipes,
):
    app.command()(function)


def main() -> None:
    """Runs the command that the process's arguments name."""
    # On Windows, output that is redirected would be in a code page that lacks most characters.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    app(prog_name="graphpool")
