# The tests of Gateway API, which are a module of their own.

.PHONY: conformance-gateway scale-gateway lint-gateway

test_gateway = $(with_binary) go test -C test/gateway -count 1

# The suite's echo server is built first, since the tests run where no module can be fetched.
conformance-gateway: build ## Run Gateway API's own suite, and our tests of it in a cluster (GATEWAY_TEST=name)
	go tool -C test/gateway -n echo-basic >/dev/null
	$(test_gateway) -timeout 15m $(if $(GATEWAY_TEST),-run '^TestConformance$$') .

scale-gateway: build ## Measure a router with 5,000 HTTPRoutes
	TEST_FULL_SIZE=1 $(test_gateway) -timeout 15m -v -run '^TestManyRoutes$$' .

# The module compiles on Linux only.
lint: $(if $(filter linux,$(shell go env GOOS)),lint-gateway)
lint-gateway:
	cd test/gateway && $(GOLANGCI_LINT) run --config ../../.golangci.yml .
	go vet -C test/gateway .
