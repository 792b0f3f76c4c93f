"""Rebuild answers.json from R's AER and lme4: python tests/models/reference/make_answers.py"""

import subprocess
import sys
import tempfile
from pathlib import Path

from riverside.data import load_lalonde, load_rand_hie

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parents[1]))

from trials import make_trial  # noqa: E402

with tempfile.TemporaryDirectory() as folder:
    load_rand_hie().query("year == 1").to_csv(f"{folder}/rand.csv")
    load_lalonde().to_csv(f"{folder}/nsw.csv")
    panel = make_trial(7, sites=40, size=100, rows=3, persistence=0.4, censor=False)
    panel.to_csv(f"{folder}/panel.csv")
    subprocess.run(["Rscript", HERE / "answers.R", folder, HERE / "answers.json"], check=True)
