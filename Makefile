PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench calibration quality soak

demo: .venv/installed
	$(BIN)/anomaly demo

test: .venv/installed-dev
	$(BIN)/pytest -q -n auto --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Kills, a full disk and truncated files; see docs/store.md.
soak: .venv/installed-dev
	$(BIN)/python tests/soak.py

calibration: .venv/installed
	$(BIN)/python benchmarks/quality/calibration.py
	$(BIN)/python benchmarks/quality/small_groups.py
	$(BIN)/python benchmarks/quality/unusual_series.py
	$(BIN)/python benchmarks/quality/watching.py

# DATA is the data folder, or a clone of NAB; by default, $ANOMALY_DATA.
quality: .venv/installed
	$(BIN)/python benchmarks/quality $(if $(DATA),"$(DATA)") $(if $(PER_FILE),--per-file)

# CELLS selects a part of the matrix; see docs/performance.md.
bench: .venv-bench/installed
	.venv-bench/bin/python benchmarks/speed $(CELLS)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/installed-dev: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e '.[dev]'
	touch $@ .venv/installed

# The peers get an environment of their own: they are never dependencies.
.venv-bench/installed: pyproject.toml benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install -q -e . -r benchmarks/requirements.txt
	.venv-bench/bin/pip install -q --no-deps alibi-detect==0.13.0
	touch $@
