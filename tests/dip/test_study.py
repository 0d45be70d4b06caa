import json

import numpy as np
import pytest

from studies.whitehead.__main__ import run
from studies.whitehead.presets import SMOKE


def test_the_study_runs_and_keeps_its_slow_results(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    tables = run(SMOKE, tmp_path / "runs", tmp_path / "results", workers=1)
    assert len(list(tmp_path.glob("results/*/figure-?.png"))) == 8
    lung = tables["summary"].query("bed == 'lung'").set_index("method")
    assert lung.ki_recovery["truth"] == pytest.approx(1)
    assert (lung.suv_peak <= lung.suv_max).all()
    assert np.isfinite(tables["uncertainty"].stated_sd).all()
    assert len(list(tmp_path.glob("runs/lung/dip*_run.json"))) == 5
    chosen = json.loads((tmp_path / "results" / "settings.json").read_text())
    assert chosen["tv"] == {"weight": 0.3}  # From the better of its two grids.
