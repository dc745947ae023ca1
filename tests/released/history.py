"""Running an earlier release from the repository's history."""

import shutil
import subprocess
import sys

import pytest

from tests.processes import ROOT, run


def needs_history(commit):
    """Returns the mark that skips a test where the commit is not at hand, as in a shallow clone."""
    found = shutil.which("git") and subprocess.run(["git", "cat-file", "-e", commit], cwd=ROOT).returncode == 0
    return pytest.mark.skipif(not found, reason="needs the repository's history")


def install_release(commit, folder):
    """Installs a release inside the folder, and returns the environment variables under which Python imports it."""
    run(["git", "archive", "--output", folder / "release.tar", commit], cwd=ROOT)
    shutil.unpack_archive(folder / "release.tar", folder / "source")
    run([sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder / "site", folder / "source"])
    return {"PYTHONPATH": f"{folder / 'site'}:{ROOT}", "ORT_DISABLE_TELEMETRY": "1"}
