version: "2"

run:
  build-tags: [e2e]
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - forbidigo
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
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
