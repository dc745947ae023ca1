"""Every name, argument, flag and result field of the first release is still there, and means the same."""

import json
from pathlib import Path

from tests.released import surface


def differences(released, current, path=()):
    if not (isinstance(released, dict) and isinstance(current, dict)):
        return [] if released == current else [(*path, released, current)]
    return [found for key in released for found in differences(released[key], current.get(key, "gone"), (*path, key))]


def test_the_released_interface_is_kept(tmp_path):
    released = json.loads(Path(__file__).with_name("interface.json").read_text())
    assert differences(released, surface.describe(tmp_path)) == []
