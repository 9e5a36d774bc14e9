# Archives, packages and the image. None of them needs a container engine.

DIST ?= dist
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
IMAGE ?= localhost/zonerouter:dev
# The nearest tag, or else the commit.
VERSION ?= $(shell git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null || \
	echo v0.0.0-g$$(git describe --always --dirty --abbrev=12 --exclude '*' 2>/dev/null || echo unknown))
SOURCE_DATE_EPOCH ?= $(shell git log -1 --format=%ct 2>/dev/null || echo 315532800)

image_platforms = $(filter linux/%,$(PLATFORMS))
binaries = $(1:%=$(DIST)/bin/%/zonerouter) $(patsubst %,$(DIST)/bin/%/zonerouter-static,$(filter linux/%,$1))
build_release = GOOS=$(*D) GOARCH=$(*F) go build -ldflags '-s -w -X main.release=$(VERSION)' -o $@
pack = .tools/pack -version '$(VERSION)' -date '$(SOURCE_DATE_EPOCH)' -dist '$(DIST)'

.PHONY: dist image push lint-pack always

dist: .tools/pack $(call binaries,$(PLATFORMS)) ## Build archives, .deb and .rpm into dist/ (PLATFORMS=linux/amd64)
	$(pack) dist $(PLATFORMS)

image: .tools/pack $(call binaries,$(image_platforms)) ## Build the OCI image into dist/image
	$(pack) image $(image_platforms)

push: .tools/pack $(call binaries,$(image_platforms)) ## Build the image and push it (IMAGE=registry/repository:tag)
	$(pack) -image '$(IMAGE)' push $(image_platforms)

$(DIST)/bin/%/zonerouter: always
	$(build_release) ./cmd/zonerouter

$(DIST)/bin/%/zonerouter-static: always
	$(build_release) -tags static ./cmd/zonerouter

.tools/pack: always
	go build -C deploy/pack -o $(CURDIR)/$@ .

lint: lint-pack
lint-pack:
	cd deploy/pack && $(GOLANGCI_LINT) run --config ../../.golangci.yml .
	go vet -C deploy/pack .
