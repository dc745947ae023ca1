import shutil
import sys

from tests import tiny
from tests.processes import ROOT, json_lines, run, run_python


def test_the_demo_runs_from_a_wheel_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for folder in ("src", "configuration", "modeling"):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("*.egg-info", "__pycache__"))
    for file in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, source)
    run([sys.executable, "-m", "build", "--outdir", tmp_path, source])
    run([sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", site, *tmp_path.glob("*.whl")])
    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == {
        "bin",
        "graphpool",
        "graphpool_cli",
    }

    demo = "import sys, graphpool.modeling as m, graphpool_cli.main as c\n"
    demo += "print(m.__file__, c.__file__, file=sys.stderr); c.main()"
    arguments = ["train", "--demo", "--encoder", tiny.REAL_ENCODER, "--epochs", 1]
    done = run_python(demo, *arguments, cwd=tmp_path, env={"PYTHONPATH": str(site)})
    assert done.stderr.splitlines()[0].count(str(site)) == 2
    assert "synthetic and model-labelled" in done.stderr
    assert [set(line) for line in json_lines(done.stdout)] == [{"text", "label", "score"}] * 4
    assert (tmp_path / "graphpool-demo" / "modeling_vispool.py").is_file()
