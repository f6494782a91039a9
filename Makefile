CARGO_TARGET_DIR ?= target
DEBUG := $(CARGO_TARGET_DIR)/debug
RELEASE := $(CARGO_TARGET_DIR)/release

export TOOLS_DIR ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/tenant-replicator
# KUBERNETES=1.30.3 runs any target on that server from conda-forge, and not on the pinned one.
ifdef KUBERNETES
export KUBEBUILDER_ASSETS := $(abspath $(TOOLS_DIR))/kubernetes-$(KUBERNETES)
endif
export PATH := $(if $(KUBEBUILDER_ASSETS),$(KUBEBUILDER_ASSETS):)$(TOOLS_DIR)/bin:$(PATH)

.PHONY: help demo test test-version test-cluster lint crds dist sim mutants bench soak tools control-plane build release

help: ## List these targets
	@awk -F':.*## ' '/^[a-z-]+:.*## / { printf "  make %-12s %s\n", $$1, $$2 }' Makefile

demo: control-plane ## Replicate and rotate a pull secret on a local control plane; KEEP=1 stays up
	cargo build --locked --bin tenant-replicator --bin demo
	@$(DEBUG)/demo $(if $(filter 1,$(KEEP)),--keep)

test: tools build ## Run the unit, simulated and end-to-end tests; ARGS goes to cargo test
	cargo test --locked --no-fail-fast $(ARGS)

test-version: tools build ## Install, replicate and upgrade on one server, such as KUBERNETES=1.29.4
	cargo test --locked --test install versions::
	cargo test --locked --test upgrade stored_state

test-cluster: ## Check pods and image pulls on a cluster that you name; see docs/maintaining.md
	@hack/test-cluster/run.sh

lint: tools build ## Check formatting, clippy, scripts and the generated CRDs
	cargo fmt --all --check
	cargo clippy --locked --all-targets -- -D warnings
	hack/check-scripts.sh
	hack/check-crds.sh $(DEBUG)/tenant-replicator crds

crds: ## Regenerate crds/ from the Rust types
	cargo run --locked --bin tenant-replicator -- crds --write crds

dist: tools ## Build a release's binary, chart, install files and checksums; see docs/maintaining.md
	hack/dist.sh

sim: ## Run 10,000 simulated histories from a fresh seed, or from SIM_SEED
	cargo test --locked --release --package tenant-replicator --lib many_histories -- --ignored --nocapture --test-threads 1

mutants: ## Plant faults where replicas are deleted, kept and held; ARGS goes to cargo mutants
	cargo install --locked --root $(TOOLS_DIR) --version 27.1.0 cargo-mutants
	cargo mutants --workspace $(ARGS)

bench: tools release ## Measure against a bare apply loop; ARGS=--help lists the rows
	$(RELEASE)/bench $(ARGS)

soak: control-plane release ## Run under churn and faults; ARGS goes to the soak program
	$(RELEASE)/soak $(ARGS)

tools: control-plane ## Fetch the control plane and the checkers into TOOLS_DIR
	@hack/tools.sh checkers

control-plane:
	@hack/tools.sh $(if $(KUBERNETES),server=$(KUBERNETES),control-plane)

# All targets at once: the binary alone would compile the dependencies again, with other features.
build:
	cargo build --locked --all-targets

release:
	cargo build --locked --release --bins
