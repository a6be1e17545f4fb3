PYTHON ?= python3
BIN := .venv/bin
# Without compat, the checkout's own folder would shadow the package for a script that is saved beside it.
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --config-settings editable_mode=compat --editable

.PHONY: run test lint docs bench pins

run: .venv/has-lrpipe
	$(BIN)/lrpipe run configs/housing.yaml

test: .venv/has-dev
	$(BIN)/pytest -q -n auto --maxprocesses 4

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/has-lrpipe
	$(BIN)/python -m lrpipe.cli.reference docs

bench: .venv/has-bench
	$(BIN)/python benchmarks/run.py $(PARTS)

# Pin the newest versions that pyproject.toml allows.
pins:
	$(PYTHON) -m venv --clear build/pins
	build/pins/bin/pip install --quiet '.[dev,dask,delta,dvc,postgres,bench]'
	build/pins/bin/pip list --format freeze --exclude lrpipe --exclude pip > constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-lrpipe: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

.venv/has-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev,dask,delta,dvc,postgres]'
	@touch $@ .venv/has-lrpipe

.venv/has-bench: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[bench,dask]'
	@touch $@ .venv/has-lrpipe
