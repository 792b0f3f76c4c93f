"""Finding the manual's examples, giving them their input files, and making them small."""

import re
import shlex
import sys
from functools import wraps
from pathlib import Path

import numpy as np
import pandas as pd

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
_FENCED = re.compile(r"(?ms)^( *)```(\w*)\n(.*?)^\1```$")


def examples(page):
    """A page's Python blocks and ``riverside`` commands in order, as (kind, line, code).

    A block marked ``text`` is passed over, as is a synopsis with ``...`` or ``[--option]``.
    """
    text = page.read_text(encoding="utf-8")
    for block in _FENCED.finditer(text):
        indent, language, body = block.groups()
        line, body = text.count("\n", 0, block.start()) + 1, re.sub(f"(?m)^{indent}", "", body)
        if language == "python":
            yield "python", line, body
        elif language != "text":
            for command in re.findall(r"(?m)^(?:\$ )?riverside (.*)", body.replace("\\\n", " ")):
                if not re.search(r"\.\.\.|\[-", command):
                    yield "command", line, shlex.split(command, comments=True)


def prose(page):
    """A page without its blocks of code."""
    return _FENCED.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """The names that GitHub gives a page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def provide_input(words):
    """Simulate the file of ``riverside sites`` or ``match``, unless the page has made it.

    It gets the columns that the command names, each fit for its part.
    """
    if words[0] not in ("sites", "match") or words[1].startswith("-") or Path(words[1]).exists():
        return
    named = {}
    for word in words[2:]:
        if word.startswith("--"):
            values = named.setdefault(word[2:], [])
        else:
            values.append(word)
    rng, n = np.random.default_rng(0), 480
    person = np.arange(n) // (2 if "person" in named else 1)
    site, treated = person % 6, (person // 6 % 3 == 0).astype(int)
    parts = {
        "covariates site-covariates growth paths": lambda: rng.normal(site / 4, 1).round(2),
        "exact categorical by": lambda: rng.integers(2, size=n),
        "scores": lambda: rng.uniform(0.2, 0.5, n),
        "outcome baseline": lambda: np.maximum(rng.normal(300 + 200 * treated, 900), 0).round(),
        "treatment": lambda: treated,
        "group": lambda: site // 2,
        "site": lambda: site,
        "person": lambda: person,
        "cluster": lambda: person % 72,
        "blocks": lambda: person // 18 % 2,
        "weights": lambda: rng.uniform(0.5, 2, n).round(2),
    }
    columns = {}
    for flags, draw in parts.items():
        columns |= {name: draw() for flag in flags.split() for name in named.get(flag, [])}
    table, path = pd.DataFrame(columns), Path(words[1])
    path.parent.mkdir(parents=True, exist_ok=True)
    writers = {".dta": table.to_stata, ".xlsx": table.to_excel, ".parquet": table.to_parquet}
    writers.get(path.suffix, table.to_csv)(path)


def shrink(monkeypatch):
    """Cap draws, replicates and simulated sizes from outside, so that examples can be natural."""
    from riverside import data, reports
    from riverside.estimators.inference import bootstrap
    from riverside.models.samplers.sampling import Sampling

    for name in reports.__all__:  # load them now, so that their imports are replaced too
        getattr(reports, name)

    def cap(function, argument, position, most):
        @wraps(function)
        def capped(*args, **kwargs):
            if len(args) > position:
                args = (*args[:position], min(args[position], most), *args[position + 1 :])
            else:
                kwargs[argument] = min(kwargs.get(argument, most), most)
            return function(*args, **kwargs)

        for module in [m for name, m in sys.modules.items() if name.startswith("riverside.")]:
            if vars(module).get(function.__name__) is function:
                monkeypatch.setattr(module, function.__name__, capped)

    cap(data.simulate_gain, "scale", 0, 0.04)
    cap(data.simulate_missouri, "scale", 0, 0.03)
    cap(bootstrap.resample, "replicates", 3, 6)
    check = Sampling.__post_init__

    def few_draws(settings):
        check(settings)
        for name, most in {"draws": 40, "tune": 60, "chains": 2}.items():
            object.__setattr__(settings, name, min(getattr(settings, name), most))

    monkeypatch.setattr(Sampling, "__post_init__", few_draws)
