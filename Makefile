# Every target sets up what it needs, into .venv. Options of the study targets:
#   SCALE=paper  DATA=name-or-path  SEEDS=n  BACKEND=vendor|builtin  ARGS="any other flags of hpca run"
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
HPCA := $(BIN)/hpca
READY := $(VENV)/.installed

# From make's command line only: clusters often export a DATA of their own. Quoted, for paths with spaces.
option = $(if $(filter command line,$(origin $2)),$(if $($2),$1 '$(subst ','\'',$(value $2))'))
OPTIONS = $(call option,--scale,SCALE) $(call option,--data,DATA) $(call option,--seeds,SEEDS) \
	$(call option,--backend,BACKEND) $(ARGS)

.PHONY: help install vendor try-vendor check-patches diff-upstream reproduce reproduce-softhebb reproduce-modular \
	reproduce-local beyond sharing league evidence results bench gpu-check docs test test-quick test-slow test-install \
	test-lowest test-slurm lint
.NOTPARALLEL:

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-20s %s\n", $$1, $$2}' Makefile

$(READY): pyproject.toml hatch_build.py $(wildcard hpca_mode/fastpaths/c/*)
	@$(PYTHON) -c 'import sys; sys.exit("hpca-mode needs Python 3.11 or later: make PYTHON=python3.11 ..." if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --disable-pip-version-check --editable '.[dev]'
	@touch $@

install: $(READY) ## Install into .venv

vendor: $(READY) ## Check out the two upstreams, and patch them
	$(HPCA) patches checkout
	$(HPCA) patches apply

try-vendor: $(READY)
	@$(HPCA) patches checkout && $(HPCA) patches apply || echo "Continuing without them: the builtin backend needs no upstream."

check-patches: $(READY) ## Verify the patches against the checkouts
	$(HPCA) patches check

diff-upstream: $(READY) ## Show the whole change to the upstreams
	@$(HPCA) patches diff

reproduce-softhebb: try-vendor ## SoftHebb's rule against HPCA
	$(HPCA) run softhebb $(OPTIONS)

reproduce-modular: try-vendor ## Hard-WTA BCM against HPCA
	$(HPCA) run modular $(OPTIONS)

reproduce-local: $(READY) ## Full against local connectivity
	$(HPCA) run local $(OPTIONS)

reproduce: reproduce-softhebb reproduce-modular reproduce-local ## All three, and the comparisons across them
	$(HPCA) report runs

beyond: $(READY) ## Sparse HPCA and its controls
	$(HPCA) run beyond $(OPTIONS)

sharing: $(READY) ## Shared against position-specific kernels
	$(HPCA) run sharing $(OPTIONS)

league: $(READY) ## The builtin rules in one network, each tuned on the same budget
	$(HPCA) run league $(OPTIONS)

evidence: $(READY) ## Run the paper's missing rows for HOURS=n, cheapest first
	$(BIN)/python -m tools.evidence $(call option,--hours,HOURS) $(call option,--seeds,SEEDS) $(ARGS)

results: $(READY) ## Rewrite the pages of results/, its picture and the figures in the docs from the records
	$(BIN)/python -m tools.results

bench: try-vendor ## Time the builtin networks against the upstreams
	$(HPCA) bench $(ARGS)

# It installs nothing: without .venv it takes the machine's own Python, whose torch suits its GPU.
gpu-check: ## On a GPU: its tests, the benchmark and full seeds (DATA=path to CIFAR-10), into results/gpu
	$(if $(wildcard $(READY)),$(BIN)/python,$(PYTHON)) -m tools.gpu_check $(call option,--data,DATA)

docs: $(READY) ## Build the manual into build/site, running its notebooks
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python -m sphinx --fail-on-warning --conf-dir docs --doctree-dir build/doctrees . build/site

test-quick: $(READY) ## The fast tests, in under a minute
	$(BIN)/python -m pytest -m 'not (medium or slow or install or slurm)' $(ARGS)

test: try-vendor ## The tests
	$(BIN)/python -m pytest $(ARGS)

test-slow: try-vendor ## The tests that start other processes or run at full size
	$(BIN)/python -m pytest -m slow $(ARGS)

test-lowest: $(READY) ## The tests, with the lowest declared version of each dependency
	$(PYTHON) -m venv $(VENV)/lowest
	$(BIN)/python -m tools.lowest > $(VENV)/lowest/pins.txt
	$(VENV)/lowest/bin/python -m pip install --disable-pip-version-check --constraint $(VENV)/lowest/pins.txt --editable '.[dev]'
	$(VENV)/lowest/bin/python -m pytest $(ARGS)

test-install: $(READY) ## Build the wheel, install it and the git URL, and run both outside the checkout
	$(BIN)/python -m pytest -m install tests/test_install.py

test-slurm: $(READY) ## Against a real one-node Slurm (needs root, and Debian's slurm-wlm and iproute2)
	unshare --net $(BIN)/python -m pytest -m slurm tests/runs/launchers/test_slurm.py

lint: $(READY) ## ruff, mypy and the order of the imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
