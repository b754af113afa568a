PYTHON ?= python3
BIN := .venv/bin
# The trainers' packages hold some of ours to older versions, so they get an environment of their own.
TRAINERS := .venv-trainers

.PHONY: sample test lint test-servers test-slurm test-wheel test-trainers test-faults benchmark

sample: .venv/.installed
	$(BIN)/tokenize-pipeline run data/pipeline.yaml

test: .venv/.installed-test
	$(BIN)/pytest -n 2 --dist worksteal

lint: .venv/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test-servers: .venv/.installed-test
	$(BIN)/pytest -n 2 --dist loadscope -m servers

test-slurm: .venv/.installed-test
	$(BIN)/pytest -m slurm

test-wheel: .venv/.installed-test
	$(BIN)/pytest -m wheel

test-trainers: .venv/.installed-test $(TRAINERS)/.installed
	$(BIN)/pytest -n 2 -m trainers

test-faults: .venv/.installed-test
	HISTORIES=200 $(BIN)/pytest -n 2 -k "kill_at_any_moment or fuzzing or marked_twin or any_history" --kills=100 --fuzz-rounds=10000

benchmark: .venv/.installed
	$(BIN)/python -m benchmarks $(CORPUS) $(CASES)

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.installed-test: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[test]"
	touch $@ .venv/.installed

$(TRAINERS)/.installed: Makefile pyproject.toml
	$(PYTHON) -m venv $(TRAINERS)
	$(TRAINERS)/bin/pip install --quiet --editable . torch==2.13.0 megatron-core==0.16.1 datatrove==0.10.1 ai2-olmo-core==3.0.0
	touch $@
