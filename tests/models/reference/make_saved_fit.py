"""Save each kind of fit in the current format, with the answers that it must always give.

Run it once for each new format version. The files of earlier versions never change.
"""

import sys
from pathlib import Path

import pandas as pd

from riverside.models import pool_estimates
from riverside.models.results.storage import FORMAT

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parents[1]))

from trials import linear, make_grouped, make_trial, quick_fit, tobit  # noqa: E402

data = make_trial(sites=4, size=20, rows=2, persistence=0.5, share=[0.4, 0.5, 0.6, 0.7])
model = tobit("y ~ poly(age, 1) + C(race == 'a')", site_covariates=["age"], person="id", power=0.5)
fit = quick_fit(model, data, draws=10)
sites = fit.site_effects().assign(std_error=lambda table: table["sd"], kind=list("aabb"))
sites.loc[1, "effect"] = None
pooled = pool_estimates(sites, "kind", draws=100, random_state=0)

rooms = make_grouped(blocks=2, units=12, size=2, share=[0.35, 0.65])
rooms["y"] *= 4.0 ** (rooms["site"] - 4)  # so that the sites differ in scale
stated = {"cluster": "room", "blocks": "block", "weights": "w"}
design = quick_fit(linear(site_covariates=["age"], varying=[], **stated), rooms, draws=10)

design.save(HERE / f"format_{FORMAT}_design.nc", include_data=True)
fit.save(HERE / f"format_{FORMAT}.nc", include_data=True)
pooled.save(HERE / f"format_{FORMAT}_pooled.nc")
answers = {"site_effects": fit.site_effects(), "predict_sites": fit.predict_sites(data)}
answers |= {"pooled": pooled.site_effects(), "pooled_new": pooled.predict_sites(sites)}
answers |= {"design": design.site_effects(), "design_new": design.predict_sites(rooms)}
pd.concat(answers)[["effect", "lower", "upper", "control"]].to_csv(HERE / f"format_{FORMAT}.csv")
