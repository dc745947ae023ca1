import configparser
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

ROOT = Path(__file__).parents[2]


def test_the_oldest_versions_that_are_tested_are_the_stated_floors():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    lines = (setup["options"]["install_requires"] + setup["options.extras_require"]["all"]).split()
    floors = {
        one.name: Version(spec.version)
        for one in map(Requirement, lines)
        for spec in one.specifier
        if spec.operator == ">="
    }
    tested = dict(line.split("==") for line in (ROOT / "constraints-oldest.txt").read_text().splitlines()[1:])
    assert {name: Version(version) for name, version in tested.items()} == {name: floors[name] for name in tested}


def test_every_package_is_installed():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    folders = {".".join(path.parent.relative_to(ROOT / "src").parts) for path in ROOT.glob("src/**/__init__.py")}
    assert folders | {"graphpool.configuration", "graphpool.modeling"} == set(setup["options"]["packages"].split())
