# Every target sets up .venv by itself. Needs only Python 3.11 or newer.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

# Where `make rigs` puts Kubernetes, Nova, two web apps and axe. Tests that need them are skipped until it has.
RIGS ?= .rigs
export K8S_BIN ?= $(abspath $(wildcard $(RIGS)/kubernetes/bin))
export NOVA_PYTHON ?= $(abspath $(wildcard $(RIGS)/nova/bin/python))
export APPS_PREFIX ?= $(abspath $(wildcard $(RIGS)/apps))
export AXE_SCRIPT ?= $(abspath $(wildcard $(RIGS)/axe/node_modules/axe-core/axe.min.js))

.PHONY: help run test test-computers lint bench rigs chaos

help:
	@echo "make run [PORT=8000] [ARGS=--demo]   Start Nodeyard and print a sign-in link"
	@echo "make test [ARGS='-k nodes']          Run the tests on up to 8 cores; add -n0 to ARGS for one process"
	@echo "make test SLOW=1                     Also those that run a whole Nodeyard or walk every route"
	@echo "make test-computers                  Run the slow tests on a QEMU guest and on Slurm (needs root on Debian 12: see the README)"
	@echo "make rigs                            Install Kubernetes, Nova, JupyterLab, code-server and axe (2 GB; needs micromamba and npm)"
	@echo "make lint                            Check style, types, imports, migrations and JavaScript (needs npm)"
	@echo "make chaos [ARGS='--seed 2']         Launch and delete 1,000 machines while workers, Redis and PostgreSQL fail"
	@echo "make bench [TRACE=dir] [LAB=dir]     Measure speed, packing on the openb trace, and waiting in a lab"

run: $(READY)
	@exec $(BIN)/nodeyard serve $(if $(PORT),--port $(PORT)) $(ARGS)

# Without cached byte code, each worker and each of the tests' child processes would compile everything again.
test: $(READY)
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -ra --numprocesses auto --maxprocesses 8 $(if $(SLOW),,-m "not slow") $(ARGS)

test-computers: $(READY) $(addprefix $(RIGS)/,slurm docker guest tools kubernetes)
	CI=true PYTHONDONTWRITEBYTECODE= SLURM_PACKAGES=$(abspath $(RIGS)/slurm) DOCKER_PACKAGES=$(abspath $(RIGS)/docker) \
		GUEST=$(abspath $(RIGS)/guest) TOOLS=$(abspath $(RIGS)/tools/bin) K8S_BIN=$(abspath $(RIGS)/kubernetes/bin) \
		$(BIN)/pytest -ra tests/computers $(ARGS)

$(RIGS)/guest:
	tests/computers/guest/build.sh $@

$(RIGS)/tools:
	micromamba create --yes --quiet --prefix $(abspath $@) --channel conda-forge kubernetes-client=1.34.3 docker-compose=2.40.1

$(RIGS)/kubernetes:
	micromamba create --yes --quiet --prefix $(abspath $@) --channel conda-forge kubernetes-server=1.34.3 etcd=3.4.16

$(RIGS)/slurm:
	tests/computers/unpack.sh $@ slurmctld slurmd slurm-client munge openssh-server

$(RIGS)/docker:
	tests/computers/unpack.sh $@ docker.io containerd

rigs: $(RIGS)/kubernetes
	test -x $(RIGS)/apps/bin/code-server || micromamba create --yes --quiet --prefix $(abspath $(RIGS))/apps \
		--channel conda-forge code-server=4.114.0 jupyterlab=4.6.4 python=3.12
	test -x $(RIGS)/nova/bin/pip || $(PYTHON) -m venv $(RIGS)/nova
	$(RIGS)/nova/bin/pip install --quiet --disable-pip-version-check --requirement tests/rigs/clouds/nova-requirements.txt
	npm install --prefix $(RIGS)/axe --no-save --no-audit --no-fund axe-core@4.14.1

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@# As a module, so that our folder `tests` comes before the one that gpuhunt installs.
	$(BIN)/python -m mypy
	$(BIN)/lint-imports
	npx --yes @biomejs/biome@2.6.12 lint --error-on-warnings $(filter-out static/vendor/%,$(wildcard static/*/*.js))
	@NODEYARD_DATA_DIR=$$(mktemp -d) && export NODEYARD_DATA_DIR && trap 'rm -rf "$$NODEYARD_DATA_DIR"' EXIT && \
		$(BIN)/nodeyard check --fail-level WARNING && $(BIN)/nodeyard makemigrations --check --dry-run

chaos: $(READY)
	$(BIN)/python -m tests.chaos.run $(ARGS)

bench: $(READY)
	$(BIN)/python -m tests.benchmarks.decision
	$(if $(TRACE),$(BIN)/python -m tests.benchmarks.packing "$(TRACE)",@echo "Packing is skipped: it needs TRACE=folder.")
	$(BIN)/python -m tests.benchmarks.waiting $(LAB)
	$(BIN)/python -m tests.benchmarks.server
	$(BIN)/python -m tests.benchmarks.pairs
	TEST_DATABASE=postgres $(BIN)/python -m tests.benchmarks.pairs
	$(BIN)/python -m tests.benchmarks.decision --offers 200000
	$(BIN)/python -m tests.benchmarks.sockets
	$(BIN)/python -m tests.benchmarks.sockets --cluster
	$(BIN)/python -m tests.benchmarks.samples
	$(BIN)/python -m tests.benchmarks.timeline
	$(BIN)/python -m tests.benchmarks.growth
	TEST_DATABASE=postgres $(BIN)/python -m tests.benchmarks.growth
	$(BIN)/python -m tests.benchmarks.weight
	$(BIN)/python -m tests.benchmarks.engine
	TEST_DATABASE=postgres $(BIN)/python -m tests.benchmarks.engine
	$(BIN)/python -m tests.benchmarks.job_end
	$(BIN)/python -m tests.benchmarks.watching
	$(BIN)/python -m tests.benchmarks.gateway

$(READY): pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing Nodeyard and its dependencies into .venv. The first time takes a minute or two."
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable ".[all,dev]"
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
		echo "Nodeyard needs Python 3.11 or newer, and $(PYTHON) is $$($(PYTHON) --version 2>/dev/null || echo missing)."; \
		echo "Install a newer one and name it, as in: make $(MAKECMDGOALS) PYTHON=python3.12"; \
		exit 1; } >&2
	@$(PYTHON) -c 'import ensurepip, venv' 2>/dev/null || { \
		echo "$(PYTHON) cannot make a virtual environment. On Debian or Ubuntu, run:"; \
		$(PYTHON) -c 'import sys; print("sudo apt install python%d.%d-venv" % sys.version_info[:2])'; \
		exit 1; } >&2
	@$(PYTHON) -m venv --clear .venv
