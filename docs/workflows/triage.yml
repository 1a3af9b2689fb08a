# Answers GPU bug reports on the issue itself. Copy this file to .github/workflows.
name: Triage with warpdiff

on:
  issues:
    types: [edited, labeled, reopened]
  issue_comment:
    types: [created, edited]

permissions: {}

jobs:
  triage:
    # A label that an issue form sets counts too. Choose one that only maintainers set to run nothing unasked.
    if: contains(github.event.issue.labels.*.name, 'bug') && !github.event.issue.pull_request
    # The job runs a stranger's code. Keep it on GitHub's runners, with no checkout and no secret but the tokens.
    runs-on: ubuntu-latest
    timeout-minutes: 45
    permissions:
      issues: write
    # Two runs at once could each write a first comment.
    concurrency:
      group: warpdiff-${{ github.event.issue.number }}
    steps:
      # Name the repository that you take warpdiff from, and pin a commit of it.
      - uses: OWNER/warpdiff@COMMIT
