PYTHON ?= python3
BIN := .venv/bin
STEPS ?= 5000000

.DEFAULT_GOAL := help
.PHONY: help campaign demo test test-fast lint e2e need-docker alerts mutants soak bench lock image push deploy undeploy

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "%-9s %s\n", $$1, $$2 }' Makefile

# One stamp for each of pyproject.toml's extras.
.venv/.%: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@

demo: .venv/.sandbox ## Free stuck pods on a real local control plane
	@$(BIN)/podfinalizer demo

test: .venv/.dev ## Run the tests (K8S=1.29 for another Kubernetes)
	$(BIN)/pytest --numprocesses 3 $(ARGS)

test-fast: .venv/.dev ## Run the tests that need no control plane, but for the slow ones of flags
	$(BIN)/pytest tests/unit tests/simulation --ignore tests/unit/cli/test_flags.py $(ARGS)

lint: .venv/.dev ## Check style, types and the direction of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

e2e: $(if $(filter kind,$(or $(CLUSTER),kind)),need-docker) .venv/.dev ## Play the stories through the shipped sidecar, with CLUSTER=kind, node or sandbox
	CLUSTER=$(or $(CLUSTER),kind) $(BIN)/pytest tests/e2e $(if $(filter node,$(CLUSTER)),tests/harness) $(ARGS)

need-docker:
	$(if $(shell docker info >/dev/null 2>&1 && echo up),,$(error kind needs Docker, which is not running; on Linux, `make e2e CLUSTER=node` or `make e2e CLUSTER=sandbox` needs none))

# conda-forge's Prometheus lacks promtool. Debian's is unpacked, since installing it starts a server.
build/prometheus:
	mkdir -p build
	apt-get update -qq
	cd build && apt-get download -qq prometheus && dpkg-deb --extract prometheus_*.deb prometheus

alerts: export PATH := $(PATH):$(CURDIR)/build/prometheus/usr/bin
alerts: .venv/.dev $(if $(shell command -v promtool),,build/prometheus) ## Test the alert rules and the dashboard (needs promtool, or apt-get)
	env promtool test rules tests/alerts/near-misses.yaml
	$(BIN)/pytest tests/alerts $(ARGS)

mutants: .venv/.dev ## Break each rule and wait in turn, and see a test go red
	$(BIN)/python -m tests.mutants $(ARGS)

soak: .venv/.dev ## Run the simulation at length (STEPS=, SEED=)
	STEPS=$(STEPS) $(BIN)/pytest tests/simulation --capture=no

campaign: .venv/.dev ## Play random lives beside a real Kueue (KUEUE_BIN=, KUEUE_CONFIG=, KUEUE_TAG=, ARGS=--help)
	$(BIN)/python -u -m tests.campaign $(ARGS)

bench: .venv/.bench ## Measure speed and memory beside a bare client and kopf
	$(BIN)/python -m bench $(ARGS)

lock: ## Pin the image's dependencies afresh (needs uv)
	uv pip compile pyproject.toml --upgrade --universal --python-version 3.11 --generate-hashes \
		--no-header --no-annotate --quiet --output-file requirements.lock

image: ## Build the image (IMAGE=)
	docker build --tag '$(or $(IMAGE),podfinalizer:dev)' .

push: ## Push the image (IMAGE=)
	docker push '$(or $(IMAGE),$(error set IMAGE to the name that the image was built with))'

deploy: ## Add the sidecar to Kueue, and roll back if that fails (IMAGE=, DRY_RUN=true, any setting)
	@scripts/sidecar.sh deploy $(foreach name,$(.VARIABLES),$(if $(filter command line,$(origin $(name))),$(name)))

undeploy: ## Take the sidecar out of Kueue
	@scripts/sidecar.sh undeploy
