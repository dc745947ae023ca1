"""The package as users get it, outside the checkout."""

import shutil
import sys

import pytest

from tests import tiny
from tests.processes import ROOT, json_lines, run, run_python

pytestmark = pytest.mark.slow

TRAIN_AND_PREDICT = """
import sys, graphpool, graphpool.modeling, graphpool_cli.main
print(graphpool.modeling.__file__, graphpool_cli.main.__file__, file=sys.stderr)
rows = [{"text": f"{word} film {n}", "label": word} for word in ("awful", "superb") for n in range(8)]
predictor = graphpool.train(rows, encoder=sys.argv[4], output="model")
assert "<svg" in predictor.explain("a superb story").to_html()
graphpool_cli.main.main()
"""


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_install_trains_and_predicts(way, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for folder in ("src", "configuration", "modeling"):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("*.egg-info", "__pycache__"))
    for file in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / file, source)
    if way == "wheel":
        run([sys.executable, "-m", "build", "--outdir", tmp_path, source])
    else:
        for command in (["init"], ["add", "."], ["commit", "--message", "Copy"]):
            run(["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *command], cwd=source)
    package = next(tmp_path.glob("*.whl"), f"git+{source.as_uri()}")
    run([sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, package])
    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == {
        "bin",
        "graphpool",
        "graphpool_cli",
    }

    arguments = ["train", "--demo", "--encoder", tiny.REAL_ENCODER]
    done = run_python(TRAIN_AND_PREDICT, *arguments, cwd=tmp_path, env={"PYTHONPATH": str(site)})
    assert done.stderr.splitlines()[0].count(str(site)) == 2
    assert "synthetic and model-labelled" in done.stderr
    assert [set(line) for line in json_lines(done.stdout)] == [{"text", "label", "score", "evidence"}] * 4
    assert all((tmp_path / name / "modeling_vispool.py").is_file() for name in ("model", "graphpool-demo"))
