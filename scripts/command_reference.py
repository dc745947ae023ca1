"""Fills the manual's page of commands with the commands' own help. MkDocs runs this file as a hook."""

import subprocess
import sys
from typing import Any


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    """Returns the page of commands with the help added, and any other page unchanged."""
    if page.file.src_uri != "reference/commands.md":
        return markdown
    command = [sys.executable, "-X", "utf8", "-m", "typer", "graphpool_cli.main", "utils", "docs", "--name=graphpool"]
    generated = subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout
    # The page has its own title.
    return markdown + generated.partition("\n")[2]
