import json
import sys

import pytest

from tests.processes import ROOT, run


@pytest.mark.slow
def test_the_gpu_checks_run_on_a_cpu_without_the_network(tmp_path):
    command = [sys.executable, ROOT / "scripts" / "check_gpu.py", "--device=cpu", "--output", tmp_path / "found.json"]
    run(command, env={"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path)})
    rows = json.loads((tmp_path / "found.json").read_text())["rows"]
    assert len(rows) == 6 and all(row["value"] > 0 < row["peer_value"] for row in rows)
