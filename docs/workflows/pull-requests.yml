# Runs your GPU tests under warpdiff's checkers, with no GPU, and marks the lines. Copy this file to .github/workflows.
name: Check kernels with warpdiff

# `warpdiff exec` has no sandbox, so never use `pull_request_target` here.
on:
  pull_request:
  push:
    branches: [main]

permissions: {}

jobs:
  check:
    runs-on: ubuntu-latest
    permissions:
      contents: read
      security-events: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # Name the repository that you take warpdiff from, and pin a commit of it.
      - uses: OWNER/warpdiff@COMMIT
        with:
          install-only: true
      - run: pip install -r requirements.txt
      - run: warpdiff exec --sarif warpdiff.sarif -- pytest
      - if: ${{ !cancelled() && hashFiles('warpdiff.sarif') != '' }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: warpdiff.sarif
          category: warpdiff
