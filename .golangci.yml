version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, misspell, nilerr, revive, unconvert, unparam, usetesting]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
