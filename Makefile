PYTHON ?= python3
BIN := .venv/bin

# The sandbox's Kubernetes version, such as 1.29. Empty is the newest that is supported.
export K8S

.DEFAULT_GOAL := help
.PHONY: help demo test lint

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "%-10s %s\n", $$1, $$2 }' Makefile

.venv/.%: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@

demo: .venv/.sandbox ## Free stuck pods on a real local control plane
	$(BIN)/podfinalizer demo

test: .venv/.dev ## Run the tests (K8S=1.29 for another Kubernetes)
	$(BIN)/pytest $(ARGS)

lint: .venv/.dev ## Check style and types
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict
