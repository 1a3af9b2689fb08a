name: warpdiff triage
description: Runs the GPU repro in an issue, and keeps one comment with the answer up to date.
branding:
  icon: cpu
  color: green

inputs:
  token:
    description: "Reads the issue and writes the comment. It needs `issues: write`."
    default: ${{ github.token }}
  post:
    description: With `false`, the comment is only printed in the log.
    default: "true"
  issue:
    description: The address of the issue. Without it, the issue of the event.
    default: ""
  server:
    description: A warpdiff server that runs the repro. Without it, the repro runs in a sandbox on the runner.
    default: ""
  server-token:
    description: The token for that server, if it requires one.
    default: ""
  minutes:
    description: How long each run may go on starting cells.
    default: "5"
  author:
    description: Who the token writes as, if it is a GitHub App's. For example `my-app[bot]`.
    default: ""
  install-only:
    description: With `true`, only put `warpdiff` on the PATH for later steps.
    default: "false"

outputs:
  verdict:
    description: reproduced, not_reproduced, inconclusive or no_repro. Empty if the comment was already up to date.
    value: ${{ steps.triage.outputs.verdict }}
  fix:
    description: The outcome for an edited copy, such as fixed or not_fixed. Empty if the thread has none.
    value: ${{ steps.triage.outputs.fix }}

runs:
  using: composite
  steps:
    - name: Name this version of warpdiff
      id: version
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        sources=$(find . -type f -not -path './.git/*' -print0 | sort -z | xargs -0 sha256sum /etc/os-release | sha256sum)
        echo "key=warpdiff-${sources:0:40}" >>"$GITHUB_OUTPUT"
        echo "$RUNNER_TEMP/warpdiff/bin" >>"$GITHUB_PATH"
    - id: cache
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/warpdiff/bin
        key: ${{ steps.version.outputs.key }}
    - name: Build warpdiff
      if: steps.cache.outputs.cache-hit != 'true'
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        rust=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
        rustup toolchain install "$rust" --profile minimal --no-self-update
        cargo "+$rust" install --locked --path . --root "$RUNNER_TEMP/warpdiff" --target-dir "$RUNNER_TEMP/warpdiff/target"
    # Saved before any stranger's code has run, so that code cannot reach later jobs through the cache.
    - if: steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/warpdiff/bin
        key: ${{ steps.version.outputs.key }}
    - name: Answer the issue
      id: triage
      if: inputs.install-only != 'true'
      shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
        WARPDIFF_TOKEN: ${{ inputs.server-token }}
        POST: ${{ inputs.post }}
        ISSUE: ${{ inputs.issue }}
        SERVER: ${{ inputs.server }}
        MINUTES: ${{ inputs.minutes }}
        AUTHOR: ${{ inputs.author }}
      # With `exec`, no shell is left that has the token in its environment.
      run: |
        options=(--minutes "$MINUTES")
        if [ "$POST" = true ]; then options+=(--post); fi
        if [ -n "$SERVER" ]; then options+=(--server "$SERVER"); fi
        if [ -n "$AUTHOR" ]; then options+=(--author "$AUTHOR"); fi
        if [ -n "$ISSUE" ]; then options+=(-- "$ISSUE"); fi
        exec warpdiff triage "${options[@]}"
