"""What is too large is refused at once, with the cause."""

import numpy as np
import pytest
from trials import make_trial, tobit

from riverside.models.inputs import reading
from riverside.models.inputs.formula import Terms
from riverside.runtime import memory

DATA = make_trial()


@pytest.mark.parametrize(
    ("term", "width"),
    [
        ("C(id)", "1,279"),
        ("C(id + 1)", "1,279"),
        ("C(id, contr.sum())", "1,279"),
        ("poly(age, 10**9)", "1,000,000,000"),
        ("bs(age, df=5000)", "5,000"),
        ("poly(age, 200):C(site)", "1,400"),
    ],
)
def test_a_term_that_would_explode(term, width):
    with pytest.raises(ValueError, match=f"limit is 1,000.*alone makes {width}:"):
        Terms.learn(term, make_trial(size=160))


def test_terms_of_many_values_and_few_columns_pass():
    terms, _ = Terms.learn("C(id > 9) + poly(age, degree=2) + bs(id, knots=[99])", DATA)
    assert len(terms.names) == 1 + 1 + 2 + 4


def test_an_id_given_as_the_site(monkeypatch):
    monkeypatch.setattr(reading, "MAX_SITES", 300)
    with pytest.raises(ValueError, match="'site' holds 320 sites, and the limit is 300"):
        tobit().fit(DATA.assign(site=DATA["id"] // 2))


def test_too_many_site_covariates_for_the_terms():
    names = [f"x{i}" for i in range(40)]
    data = DATA.assign(**dict(zip(names, np.random.default_rng(0).random((40, 640)), strict=True)))
    with pytest.raises(ValueError, match="make 3,444 entries of gamma, and the limit is 2,000"):
        tobit(f"y ~ {' + '.join(names)}", site_covariates=names).fit(data)


@pytest.mark.parametrize(
    ("room", "message"), [(1e9, "4 chains of 1,000,000 draws.*fewer draws"), (1e4, "640 rows of 2")]
)
def test_what_memory_cannot_hold(room, message, monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: room)
    with pytest.raises(ValueError, match=message):
        tobit().fit(DATA, draws=1_000_000)
