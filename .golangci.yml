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
            - {pkg: github.com/zonerouter/zonerouter/router, desc: the libraries stand alone}
            - {pkg: k8s.io, desc: the libraries stand alone}
        protocols:
          files: ["${base-path}/internal/wire/**", "!$test"]
          deny:
            - {pkg: github.com/zonerouter/zonerouter/internal/table, desc: a protocol knows no policy}
            - {pkg: github.com/zonerouter/zonerouter/lb, desc: a protocol knows no policy}
            - {pkg: github.com/zonerouter/zonerouter/healthcheck, desc: a protocol knows no policy}
            - {pkg: github.com/zonerouter/zonerouter/routeindex, desc: a protocol knows no policy}
        base:
          files: ["${base-path}/internal/table/**", "${base-path}/internal/wire/**", "${base-path}/internal/budget/**", "${base-path}/internal/nearmiss/**", "${base-path}/internal/secret/**", "${base-path}/internal/verdict/**", "${base-path}/internal/watch/**", "${base-path}/internal/yamldoc/**", "!$test"]
          deny:
            - {pkg: github.com/zonerouter/zonerouter/internal/record, desc: this is the lowest layer}
            - {pkg: github.com/zonerouter/zonerouter/internal/filter, desc: this is the lowest layer}
            - {pkg: github.com/zonerouter/zonerouter/internal/upstream, desc: this is the lowest layer}
            - {pkg: github.com/zonerouter/zonerouter/internal/proxy, desc: this is the lowest layer}
            - {pkg: github.com/zonerouter/zonerouter/internal/observe, desc: this is the lowest layer}
            - {pkg: github.com/zonerouter/zonerouter/internal/settings, desc: this is the lowest layer}
            - {pkg: github.com/zonerouter/zonerouter/internal/install, desc: this is the lowest layer}
            - {pkg: github.com/zonerouter/zonerouter/internal/source, desc: this is the lowest layer}
            - {pkg: github.com/zonerouter/zonerouter/internal/api, desc: this is the lowest layer}
            - {pkg: github.com/zonerouter/zonerouter/internal/compile, desc: this is the lowest layer}
            - {pkg: k8s.io, desc: this is the lowest layer}
        filters:
          files: ["${base-path}/internal/filter/**", "${base-path}/internal/record/**", "!$test"]
          deny:
            - {pkg: github.com/zonerouter/zonerouter/internal/upstream, desc: a filter sees only its Flow}
            - {pkg: github.com/zonerouter/zonerouter/internal/proxy, desc: a filter sees only its Flow}
            - {pkg: github.com/zonerouter/zonerouter/internal/observe, desc: a filter sees only its Flow}
            - {pkg: github.com/zonerouter/zonerouter/internal/settings, desc: a filter sees only its Flow}
            - {pkg: github.com/zonerouter/zonerouter/internal/install, desc: a filter sees only its Flow}
            - {pkg: github.com/zonerouter/zonerouter/internal/source, desc: a filter sees only its Flow}
            - {pkg: github.com/zonerouter/zonerouter/internal/api, desc: a filter sees only its Flow}
            - {pkg: github.com/zonerouter/zonerouter/internal/compile, desc: a filter sees only its Flow}
            - {pkg: k8s.io, desc: a filter sees only its Flow}
        request-path:
          files: ["${base-path}/internal/upstream/**", "${base-path}/internal/proxy/**", "!$test"]
          deny:
            - {pkg: github.com/zonerouter/zonerouter/internal/observe, desc: it reads only the table and its Config}
            - {pkg: github.com/zonerouter/zonerouter/internal/settings, desc: it reads only the table and its Config}
            - {pkg: github.com/zonerouter/zonerouter/internal/install, desc: it reads only the table and its Config}
            - {pkg: github.com/zonerouter/zonerouter/internal/source, desc: it reads only the table and its Config}
            - {pkg: github.com/zonerouter/zonerouter/internal/api, desc: it reads only the table and its Config}
            - {pkg: github.com/zonerouter/zonerouter/internal/compile, desc: it reads only the table and its Config}
            - {pkg: k8s.io, desc: it reads only the table and its Config}
        compiler:
          files: ["${base-path}/internal/compile/**", "!$test"]
          deny:
            - {pkg: github.com/zonerouter/zonerouter/internal/api, desc: it knows no API}
            - {pkg: github.com/zonerouter/zonerouter/internal/filter, desc: it knows no API}
        control:
          files: ["${base-path}/internal/source/**", "${base-path}/internal/api/**", "${base-path}/internal/compile/**", "!$test"]
          deny:
            - {pkg: github.com/zonerouter/zonerouter/internal/upstream, desc: it only yields the table}
            - {pkg: github.com/zonerouter/zonerouter/internal/proxy, desc: it only yields the table}
            - {pkg: github.com/zonerouter/zonerouter/internal/observe, desc: it only yields the table}
            - {pkg: github.com/zonerouter/zonerouter/internal/install, desc: it only yields the table}
        settings:
          files: ["${base-path}/internal/settings/**", "!$test"]
          deny:
            - {pkg: github.com/zonerouter/zonerouter/internal/upstream, desc: only the wiring joins settings to a running router}
            - {pkg: github.com/zonerouter/zonerouter/internal/proxy, desc: only the wiring joins settings to a running router}
            - {pkg: github.com/zonerouter/zonerouter/internal/observe, desc: only the wiring joins settings to a running router}
            - {pkg: github.com/zonerouter/zonerouter/internal/api, desc: only the wiring joins settings to a running router}
            - {pkg: github.com/zonerouter/zonerouter/internal/compile, desc: only the wiring joins settings to a running router}
            - {pkg: github.com/zonerouter/zonerouter/internal/source/kube, desc: only the wiring joins settings to a running router}
            - {pkg: github.com/zonerouter/zonerouter/internal/source/files, desc: only the wiring joins settings to a running router}
        observe:
          files: ["${base-path}/internal/observe/**", "!$test"]
          deny:
            - {pkg: github.com/zonerouter/zonerouter/internal/settings, desc: it is given a Config}
            - {pkg: github.com/zonerouter/zonerouter/internal/install, desc: it is given a Config}
            - {pkg: k8s.io, desc: it is given a Config}
        openshift:
          files: ["$all", "!**/internal/api/route/**", "!**/internal/source/**", "!**/internal/testkit/**", "!**/bench/**", "!$test"]
          deny:
            - {pkg: github.com/openshift, desc: only the Route API and the sources know them}
        wiring:
          files: ["${base-path}/internal/**", "!**/internal/testkit/**", "!$test"]
          deny:
            - {pkg: github.com/zonerouter/zonerouter/internal/app, desc: nothing below knows the wiring}
            - {pkg: github.com/zonerouter/zonerouter/router, desc: nothing below knows the wiring}
        product:
          files: ["${base-path}/internal/**", "${base-path}/router/**", "${base-path}/cmd/zonerouter/**", "!**/internal/testkit/**", "!$test"]
          deny:
            - {pkg: github.com/zonerouter/zonerouter/internal/testkit, desc: it is no part of the router}
            - {pkg: github.com/zonerouter/zonerouter/bench, desc: it is no part of the router}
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
      # Feature tests read better with their builders unqualified.
      - linters: [revive]
        path: _test\.go$
        source: internal/testkit/(router|ingress)test"
        text: ^dot-imports

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/zonerouter/zonerouter]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
