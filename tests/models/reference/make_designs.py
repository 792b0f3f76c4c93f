"""Rebuild designs.json from R's estimatr and metafor.

python tests/models/reference/make_designs.py
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parents[1]))

from trials import DESIGNS, designed  # noqa: E402

# Sets of estimates: how many, and the SD of their true effects.
META = {"few": (4, 3.0), "slight": (12, 0.6), "clear": (40, 2.0), "alike": (15, 0.0)}

with tempfile.TemporaryDirectory() as folder:
    for name in DESIGNS:
        designed(name)[0].to_csv(f"{folder}/{name}.csv")
    stated = {name: columns for name, (_, columns) in DESIGNS.items()}
    Path(folder, "stated.json").write_text(json.dumps(stated))
    rng, cases = np.random.default_rng(0), []
    for case, (sites, sd) in META.items():
        error = rng.uniform(0.5, 2, sites)
        effect = rng.normal(1, np.hypot(sd, error))
        cases.append(pd.DataFrame({"case": case, "effect": effect, "std_error": error}).round(2))
    pd.concat(cases).to_csv(f"{folder}/meta.csv")
    subprocess.run(["Rscript", HERE / "designs.R", folder, HERE / "designs.json"], check=True)
