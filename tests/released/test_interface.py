"""Every name, argument, flag and result field of each release is still there, and means the same."""

import json
from pathlib import Path

from tests.released import surface


def differences(released, current, path=()):
    if not (isinstance(released, dict) and isinstance(current, dict)):
        return [] if released == current else [(*path, released, current)]
    return [found for key in released for found in differences(released[key], current.get(key, "gone"), (*path, key))]


def test_the_released_interfaces_are_kept(tmp_path):
    current = surface.describe(tmp_path)
    for release in ("425b677", "f76bac2"):
        released = json.loads(Path(__file__).with_name(f"interface-{release}.json").read_text())
        assert differences(released, current, (release,)) == []
