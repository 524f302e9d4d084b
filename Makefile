# Each target sets up what it needs. `make help` lists them.

TARGETS ?=
PARTS ?=
BASES ?= $(or $(BAKEPROOF_BASES),auto)

BIN := .venv/bin
PYTEST := BAKEPROOF_BASES=local $(BIN)/pytest
tool = "$$($(BIN)/python -m bakeproof.host.tools $(1))"

.PHONY: help setup images demo lint test test-fast test-full test-device bench
.NOTPARALLEL:

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-12s %s\n", $$1, $$2 }' Makefile

setup: ## Install bakeproof and its pinned tools into .venv
	@scripts/setup

images: setup ## Build and check images: TARGETS="cuda cann" BASES=auto|registry|local
	@$(BIN)/bakeproof build --bases $(BASES) $(TARGETS)

demo: setup ## Answer a chat request from a prefill/decode group on the CPU
	@BAKEPROOF_BASES=$(BASES) $(BIN)/bakeproof demo

lint: setup ## Run ruff, mypy, hadolint, shellcheck and actionlint, and check the locks
	$(BIN)/ruff check
	$(BIN)/ruff format --check --quiet
	$(BIN)/mypy
	find dockerfiles benchmarks tests -name Dockerfile -exec $(BIN)/hadolint {} +
	grep -rlE '^#!/(bin|usr/bin/env)[/ ](ba)?sh' .ci scripts dockerfiles deploy --exclude='*.py' \
		| xargs $(call tool,shellcheck)
	$(call tool,actionlint) -shellcheck $(call tool,shellcheck) \
		.github/workflows/*.yml src/bakeproof/host/team/template/*.yml
	$(BIN)/bakeproof lock --check

test-fast: setup ## Run the tests that need no engine
	$(PYTEST) --quiet --numprocesses=auto tests/unit

# Each further GPU's kernels take minutes. tests/full builds them all.
test: export DEVICES = h100
test: lint test-fast ## Lint, then build the real images and test them
	$(BIN)/bakeproof build --bases local cuda cann-rehearsal cpu
	BAKEPROOF_TEST_NO_BUILD=1 $(PYTEST) --numprocesses=2 --dist=loadfile --durations=20 \
		-m "not long" tests/images tests/engine

test-full: setup ## Run the long tests, or some of their parts: PARTS="pods guide"
	@scripts/run-parts test-full $(PARTS)

test-device: setup ## Serve a request on this host's GPU or NPU
	$(BIN)/pytest tests/device

bench: setup ## Run the benchmarks, or some of their parts: PARTS="checks"
	@scripts/run-parts bench $(PARTS)
