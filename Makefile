PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint gpu-compile

demo: .venv/installed
	$(BIN)/blueprint check specs/gcn.yaml
	mkdir -p results
	$(BIN)/blueprint compile specs/gcn.yaml -o results/gcn.py
	$(BIN)/blueprint verify specs/gcn.yaml
	$(BIN)/python examples/communities.py

test: .venv/installed-dev
	$(BIN)/pytest -n auto --maxprocesses 8

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Needs no GPU. Two processes share the specs.
gpu-compile: .venv/installed-dev
	$(BIN)/python -m tests.kernels.sm_90 --formulas 0 1 2 3 4 5 6 7
	basename -s .yaml specs/*.yaml | xargs -P 2 -n 40 $(BIN)/python -m tests.kernels.sm_90

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@ .venv/installed
