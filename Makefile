# `make run` and `make test` need only Go. The other tools are built from tools/go.mod on first use.
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
LDFLAGS := -X github.com/sluicemq/sluice/internal/cli.version=$(VERSION)
TOOLS   := $(CURDIR)/bin/tools

.PHONY: run test test-k8s race race-objects tools lint build dist image load-image proto docs bench soak mutants clean

run: build ## Start the local cluster
	@exec bin/sluice dev

# The integration tests mostly wait, so they start first, and more of them run at a time than there are cores.
GO_TEST := go test -timeout 30m -parallel 4

test: ## Run every test, those with real processes too
	$(GO_TEST) ./integration ./...

# These packages and their tests run on one goroutine, so the race detector would only be slow.
SEQUENTIAL := acl balance client/serde controller/(active|decide) coordinator/(group|group/assign|txn) deploy isr metadata priority
SEQUENTIAL += internal/(chaos/(history|report|schedule)|config|credential|golden|id|secretfile|sim|suggest)
RACED = ./integration $(shell go list ./... | grep -Ev $(SEQUENTIAL:%=-e '/sluice/%$$'))

race: ## Run the tests, but for those that match SKIP, under the race detector, which needs a C compiler
	$(GO_TEST) -race -skip '$(SKIP)' $(RACED)

race-objects: ## Compile what `make race` needs, and run nothing
	@go list -race -export -test $(RACED) >/dev/null

tools: $(addprefix $(TOOLS)/,golangci-lint buf protoc-gen-go protoc-gen-go-grpc) ## Build the linters and generators

lint: $(TOOLS)/golangci-lint $(TOOLS)/buf ## Check Go and protobuf sources
	go vet ./...
	$(TOOLS)/golangci-lint run ./...
	$(TOOLS)/buf lint

build: ## Build the three programs into bin/
	CGO_ENABLED=0 go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...

PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

dist: ## Build an archive of the three programs for each of PLATFORMS into dist/
	scripts/dist '$(VERSION)' '$(LDFLAGS)' $(PLATFORMS)

IMAGE       ?= sluice:dev
LOAD_IMAGE  ?= $(IMAGE)-load
IMAGE_BUILD ?= docker build

# $(call pack,IMAGE,PACKAGES) compiles here, and has the Dockerfile's last stage take the programs.
define pack
	rm -rf dist/image && mkdir -p dist/image/empty
	CGO_ENABLED=0 GOOS=linux go build -ldflags '-s $(LDFLAGS)' -o dist/image/out/ $(2)
	$(IMAGE_BUILD) --build-arg PROGRAMS=prebuilt -t $(1) .
endef

image: ## Build the container image, pulling none: make image IMAGE=sluice:1 IMAGE_BUILD='podman build' GOARCH=arm64
	$(call pack,$(IMAGE),./cmd/...)

load-image: ## Build the image with the clients that test-k8s runs
	$(call pack,$(LOAD_IMAGE),./deploy/kubetest)

test-k8s: ## Test IMAGE under faults on the cluster that kubectl points to, which must also have LOAD_IMAGE
	go test -count=1 -v -timeout 2h -run '^TestOnKubernetes$$' ./deploy/kubetest -k8s.image '$(IMAGE)' -k8s.load-image '$(LOAD_IMAGE)'

proto: $(TOOLS)/buf $(TOOLS)/protoc-gen-go $(TOOLS)/protoc-gen-go-grpc ## Generate Go from proto/
	$(TOOLS)/buf generate

docs: ## Generate the reference pages from the tables in the code
	UPDATE_DOCS=1 go test -count=1 $$(grep -rl --include='*_test.go' 'internal/golden"' . | xargs -n 1 dirname | sort -u)

bench: build ## Measure a throw-away cluster
	scripts/bench bin/sluice

soak: ## Simulate new seeds until stopped, or for a time: make soak FOR=1h
	cd internal/sim && go test -run Soak -v -timeout 0 -sim.soak $(or $(FOR),0)

mutants: ## Check that the simulation notices each safety rule being removed
	cd internal/sim && go test -run MutantsAreCaught -v -timeout 0 -sim.mutants

clean:
	rm -rf bin dist

$(TOOLS)/golangci-lint: tools/go.mod
	GOBIN=$(TOOLS) go -C tools install github.com/golangci/golangci-lint/v2/cmd/golangci-lint

$(TOOLS)/buf: tools/go.mod
	GOBIN=$(TOOLS) go -C tools install github.com/bufbuild/buf/cmd/buf

$(TOOLS)/protoc-gen-go-grpc: tools/go.mod
	GOBIN=$(TOOLS) go -C tools install google.golang.org/grpc/cmd/protoc-gen-go-grpc

# From the main module, so that the generator matches the library that its output runs on.
$(TOOLS)/protoc-gen-go: go.mod
	GOBIN=$(TOOLS) go install google.golang.org/protobuf/cmd/protoc-gen-go
