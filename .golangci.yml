version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - intrange
    - misspell
    - modernize
    - nolintlint
    - unconvert
  settings:
    errorlint:
      comparison: false # hot paths compare sentinels that the package never wraps
    modernize:
      disable:
        - waitgroupgo # would give the rival in a benchmark an extra allocation
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
