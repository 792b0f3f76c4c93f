# Each target sets up what it needs in .venv. PYTHON must be 3.12 or newer.
PYTHON ?= python3
BIN := .venv/bin
CODE := $(shell find runtime data models estimators reports -type d -not -name __pycache__)

.PHONY: demo test lint notebooks

demo: .venv/installed
	mkdir -p results
	$(BIN)/python -c "from riverside.data import load_lalonde, load_rand_hie, simulate_gain; \
		simulate_gain(random_state=1).to_csv('results/gain.csv', index=False); \
		load_lalonde('cps').to_csv('results/lalonde.csv', index=False); \
		load_rand_hie().query('year == 1').to_csv('results/rand.csv', index=False)"
	$(BIN)/riverside sites results/rand.csv --outcome outpdol --treatment free --site site \
		--covariates xage female disea physlm --out results/sites
	@echo "The paper's story, on simulated GAIN: sites 2 to 5 are Riverside's. Could we have known?"
	$(BIN)/riverside sites results/gain.csv --outcome earnings --treatment treated --site site \
		--covariates grade log_earnings_1 --site-covariates grade log_earnings_1 --person person \
		--model tobit --group county --quick --out results/gain
	$(BIN)/riverside match results/lalonde.csv --outcome re78 --treatment treat \
		--covariates age educ black hisp marr nodegree re74 re75 --paths re74 re75 re78 \
		--out results/match

notebooks: .venv/installed
	$(BIN)/python notebooks/execute.py

# One BLAS thread each, since the tests already take every core.
test: .venv/installed
	OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A strict editable install links each file, so that mypy and editors find the package. It is
# redone when a folder gains or loses a file.
.venv/installed: pyproject.toml $(CODE)
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]" --config-settings editable_mode=strict
	touch $@
