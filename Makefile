PYTHON ?= python3
UV ?= $(or $(shell command -v uv),.uv/bin/uv)
BIN := .venv/bin

.PHONY: demo test lint benchmark

demo: .venv/installed
	$(BIN)/linescan demo

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv-benchmark/installed
	.venv-benchmark/bin/python tools/benchmark.py

# From outside this folder, where pyenv would look for a Python that uv has yet to fetch.
.uv/bin/uv:
	cd / && $(PYTHON) -m venv "$(CURDIR)/.uv"
	.uv/bin/python -m pip install --quiet uv

.venv/python .venv-benchmark/python: .python-version | $(filter .uv/%,$(UV))
	$(UV) venv --quiet --clear $(@D)
	touch $@

.venv/installed: pyproject.toml .venv/python
	$(UV) pip install --quiet --python .venv --editable .
	touch $@

.venv/installed-dev: pyproject.toml .venv/python
	$(UV) pip install --quiet --python .venv --editable '.[dev]'
	touch $@ .venv/installed

# OpenVINO needs an older NumPy than the product does, so it has an environment of its own.
.venv-benchmark/installed: pyproject.toml .venv-benchmark/python
	echo numpy > $(@D)/overrides.txt
	$(UV) pip install --quiet --python $(@D) --overrides $(@D)/overrides.txt --editable . --group benchmark
	touch $@
