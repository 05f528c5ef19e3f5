# Both hooks are serial because trainlint reads the project around the files it is given:
# parallel batches would repeat that work and report a finding that spans files twice.
- id: trainlint-check
  name: trainlint check
  description: Report faults in machine-learning training code
  entry: trainlint check --force-exclude
  language: python
  require_serial: true
  files: &files-that-are-read |
    (?x)
      \.(py|pyw|ipynb|ya?ml|json|toml)$
    | (^|/)(?i:
        ([^/]*[-_.])?(requirements|constraints)[^/]*\.(txt|in)
      | requirements/[^/]+\.(txt|in)
      | (poetry|uv|pdm|Pipfile)\.lock
    )$

- id: trainlint-fix
  name: trainlint fix
  description: Apply trainlint's safe fixes
  entry: trainlint fix --apply --force-exclude
  language: python
  require_serial: true
  files: *files-that-are-read
