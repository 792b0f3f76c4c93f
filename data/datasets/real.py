"""Real data sets: two that ship with the package and one that is downloaded."""

import os
import tempfile
import warnings
from importlib.resources import files
from pathlib import Path
from typing import Literal

import pandas as pd

from riverside.runtime.atomic import replacing

JTPA_URL = (
    "https://raw.githubusercontent.com/aahrens1/ddml/"
    "6313ba3e1b9fb595325cf0336e86d3f7434373c6/data/jtpa.dta"
)
JTPA_SHA256 = "b2e1a9ef217fa79919f5e6c8fd9bc85fea912ec80d04a071e3936605a7fe8ec6"


def load_lalonde(comparison: Literal["nsw", "cps", "psid"] = "nsw") -> pd.DataFrame:
    """The 185 trainees of the National Supported Work experiment, with a comparison group.

    From LaLonde (1986), in the sample of Dehejia and Wahba (1999).

    Parameters
    ----------
    comparison : {"nsw", "cps", "psid"}
        The experiment's own 260 controls, the 15,992 men of CPS-1, or the 2,490 of PSID-1.

    Returns
    -------
    DataFrame
        ``treat``, ``age``, ``educ``, ``black``, ``hisp``, ``marr``, ``nodegree``, and earnings
        before (``re74``, ``re75``) and after (``re78``) the program.
    """
    if comparison not in ("nsw", "cps", "psid"):
        raise ValueError(f"comparison must be 'nsw', 'cps' or 'psid', not {comparison!r}.")
    everyone = _bundled("lalonde.csv.gz")
    chosen = (everyone["treat"] == 1) | (everyone["sample"] == comparison)
    return everyone[chosen].drop(columns="sample").reset_index(drop=True)


def load_rand_hie() -> pd.DataFrame:
    """The RAND Health Insurance Experiment: 20,190 person-years at six sites.

    Returns
    -------
    DataFrame
        ``zper`` (person), ``site`` and ``year``; the treatment ``free`` (free care, against any
        cost sharing), with ``plan`` and ``coins``; the covariates ``xage``, ``female``, ``black``,
        ``income``, ``num`` (family size), ``disea``, ``physlm``, ``mhi``, ``hlthg``, ``hlthf`` and
        ``hlthp``; and the outcomes ``meddol``, ``outpdol``, ``inpdol``, ``drugdol`` (all,
        outpatient, inpatient and drug spending) and ``mdvis`` (visits).
    """
    return _bundled("rand_hie.csv.gz")


def fetch_jtpa(data_home: str | os.PathLike[str] | None = None) -> pd.DataFrame:
    """The National JTPA Study's 11,204 adults at 16 sites, downloaded on first use.

    From Bloom et al. (1997), as used by Abadie, Angrist and Imbens (2002). The original holds
    dates of birth, so only a copy without them, ``jtpa.csv.gz``, is kept.

    Parameters
    ----------
    data_home : path, optional
        The folder for that copy. Defaults to ``$RIVERSIDE_DATA``, or else the user's cache.

    Returns
    -------
    DataFrame
        ``assignmt`` is the randomized offer, and ``earnings`` the total over 30 months.
    """
    with warnings.catch_warnings():  # in Jupyter it asks for widgets, for a bar that we do not use
        warnings.filterwarnings("ignore", "IProgress not found")
        import pooch

    folder = data_home or os.environ.get("RIVERSIDE_DATA") or pooch.os_cache("riverside")
    path = Path(folder).expanduser() / "jtpa.csv.gz"
    if not path.exists():
        with tempfile.TemporaryDirectory() as scratch:
            try:
                original = pooch.retrieve(JTPA_URL, f"sha256:{JTPA_SHA256}", path=scratch)
            except OSError as error:
                raise OSError(
                    f"Could not download the JTPA data from {JTPA_URL}. Without a connection, "
                    f"copy jtpa.csv.gz from another machine to {path.parent}."
                ) from error
            cleaned = pd.read_stata(original, convert_categoricals=False)
        cleaned = cleaned.drop(columns="bdate").rename(columns={"sex": "male"})
        with replacing(path) as draft:
            cleaned.to_csv(draft, index=False, date_format="%Y-%m-%d")
    return pd.read_csv(path)


def _bundled(name: str) -> pd.DataFrame:
    with (files("riverside.data.datasets") / "files" / name).open("rb") as stream:
        return pd.read_csv(stream, compression="gzip")
