PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint cluster-test docs

demo: .venv/.installed
	$(BIN)/archlab run quickstart

test: .venv/.installed
	$(BIN)/pytest $(ARGS)

# Needs root, for network and mount namespaces.
cluster-test: .venv/.installed
	$(BIN)/pytest cluster_tests

docs: .venv/.installed
	$(BIN)/python docs/reference.py

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev,onnx]'
	touch $@
