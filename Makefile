VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
LDFLAGS := -s -w -X github.com/leasefence/leasefence/internal/cli/version.release=$(VERSION)
BIN := bin/leasefence
DATA := .data/embedded

# Where scripts/install-test-programs.sh puts what has no system package.
export LEASEFENCE_TEST_TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/leasefence/tools
export PATH := $(LEASEFENCE_TEST_TOOLS)/bin:$(PATH)

.PHONY: build run run-redis demo test lint faults day fuzz bench scale waits dist clean

build:
	CGO_ENABLED=0 go build -ldflags '$(LDFLAGS)' -o $(BIN) ./cmd/leasefence

run: build
	$(BIN) serve --data $(DATA)

run-redis: build
	scripts/run-redis.sh $(BIN)

demo: build
	$(BIN) demo

test:
	@scripts/test.sh

lint:
	scripts/lint.sh

# The long run of the fault suite.
faults:
	LEASEFENCE_TEST_FAULT_SECONDS=$${LEASEFENCE_TEST_FAULT_SECONDS:-30} go test -count=1 -timeout 2h -v ./internal/e2e/faults

# The long run of a team's day, with Leasefence and without.
day:
	LEASEFENCE_TEST_DAY_TASKS=$${LEASEFENCE_TEST_DAY_TASKS:-1000} go test -count=1 -timeout 4h -v ./internal/e2e/day

FUZZTIME ?= 3m
fuzz:
	scripts/fuzz.sh $(FUZZTIME)

bin/etcd: $(wildcard bench/etcd/*)
	CGO_ENABLED=0 go build -C bench/etcd -o ../../$@ .

bench: build bin/etcd
	cd bench && go run . -leasefence ../$(BIN) $(ARGS)

scale: build
	cd bench && go run . -leasefence ../$(BIN) -scale $(ARGS)

# Every command, hook and route, beside the plain command that it wraps.
waits: build
	LEASEFENCE_TEST_BINARY=$(CURDIR)/$(BIN) LEASEFENCE_TEST_FSYNC=on \
		go test -C internal/e2e/waits -timeout 30m -run 'TestWaits/^($(or $(SCENES),.*))$$' -measure $(ARGS)

dist:
	scripts/dist.sh '$(VERSION)' '$(LDFLAGS)'

clean:
	rm -rf bin dist
