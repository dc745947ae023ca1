"""Running Python and the command line, in this process or in real ones."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

from typer.testing import CliRunner

from graphpool_cli.main import app

ROOT = Path(__file__).parent.parent
GRAPHPOOL = [sys.executable, "-m", "graphpool_cli"]
# Makes every import of graphpool fail, as where it is not installed.
WITHOUT_GRAPHPOOL = "import sys; sys.modules['graphpool'] = None\n"


def environment(**variables):
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT)]))
    return (
        os.environ | {"PYTHONPATH": path, "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"} | variables
    )


def run(command, cwd=None, check=True, env=None, **options):
    options = {"stdin": subprocess.DEVNULL, "encoding": "utf-8"} | options
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=environment(**env or {}),
        capture_output=True,
        timeout=400,
        **options,
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def run_python(code, *arguments, **options):
    return run([sys.executable, "-c", code, *arguments], **options)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def torchrun():
    address = ["--master_addr", "127.0.0.1", "--master_port", free_port()]
    return [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node", 2, *address]


def cli_result(*arguments, input=None):
    return CliRunner().invoke(app, list(map(str, arguments)), input=input, catch_exceptions=False)


def cli(*arguments, input=None):
    """Run a command that must succeed, in this process."""
    result = cli_result(*arguments, input=input)
    assert result.exit_code == 0, result.stderr
    return result


def cli_error(*arguments, input=None):
    """The one message of a command that must fail."""
    result = cli_result(*arguments, input=input)
    assert result.exit_code == 1, result.output
    assert result.stdout == ""
    (message,) = [line for line in result.stderr.splitlines() if line.startswith("Error: ")]
    return message


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]
