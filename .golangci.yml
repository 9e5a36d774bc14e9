version: "2"

run:
  build-tags: [e2e]
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    # Imports point one way; see docs/architecture.md.
    depguard:
      rules:
        libraries:
          files: ["${base-path}/routeindex/**", "${base-path}/lb/**", "${base-path}/healthcheck/**", "${base-path}/tls/**", "!$test"]
          deny:
            - {pkg: github.com/zonerouter/zonerouter/internal, desc: the libraries stand alone}
        request-path:
          files: ["**/internal/table/**", "**/internal/wire/**", "**/internal/upstream/**", "**/internal/proxy/**", "!$test"]
          deny:
            - {pkg: k8s.io, desc: the request path sees no Kubernetes type}
            - {pkg: github.com/openshift, desc: the request path sees no Kubernetes type}
            - {pkg: github.com/zonerouter/zonerouter/internal/control, desc: it reads only the compiled table}
            - {pkg: github.com/zonerouter/zonerouter/internal/settings, desc: it is given a Config}
        policy-free:
          files: ["**/internal/wire/**", "**/internal/control/**", "!$test"]
          deny:
            - {pkg: github.com/zonerouter/zonerouter/internal/proxy, desc: neither protocols nor the control plane know the proxy}
            - {pkg: github.com/zonerouter/zonerouter/internal/upstream, desc: neither protocols nor the control plane know the registry}
    errcheck:
      # Closing what has failed or been read to its end, and printing to a terminal.
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    errorlint:
      # The request path compares io.EOF by identity, as package io specifies.
      comparison: false
    forbidigo:
      forbid:
        - pattern: ^http\.Default(Client|Transport)$
          msg: it has no timeout and follows the proxy variables
    nolintlint:
      require-explanation: true
      require-specific: true
    staticcheck:
      # QF1008: where two embedded halves have the same field, both are named.
      checks: [all, -ST1000, -ST1003, -ST1016, -ST1020, -ST1021, -ST1022, -QF1008]
    usestdlibvars:
      http-method: false
      http-status-code: false
  exclusions:
    rules:
      - linters: [errcheck]
        text: \.Close` is not checked

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/zonerouter/zonerouter]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
