name: Lockstep
description: Fail the job unless a server, a client or a chunk library conforms

inputs:
  suite:
    description: check for a server, check-client for a client, or chunks for a chunk library
    default: check
  target:
    description: For check, the server, such as 127.0.0.1:8008 or cmd:./server --listen {addr}
    default: ""
  adapter:
    description: For check-client and chunks, the shell command that starts the adapter
    default: ""
  known-failures:
    description: The file of cases that are expected to fail
    default: ""
  options:
    description: More options for lockstep, split at white space
    default: ""
  report:
    description: The folder, and the artifact, that get the JUnit, JSON and HTML reports
    default: lockstep-report

runs:
  using: composite
  steps:
    - id: source
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        digest=$(find Cargo.* ci conformance impl model vectors -type f -print0 | sort -z | xargs -0 sha256sum | sha256sum)
        echo "key=lockstep-${ImageOS:-$RUNNER_OS}-$RUNNER_ARCH-${digest%% *}" >> "$GITHUB_OUTPUT"
    - id: cache
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/lockstep
        key: ${{ steps.source.outputs.key }}
    - if: steps.cache.outputs.cache-hit != 'true'
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        rustup toolchain install 1.100 --profile minimal --no-self-update
        cargo +1.100 install --locked --force --path conformance --root "$RUNNER_TEMP/lockstep"
    # Saved here, since a job that fails its gate saves nothing at its end.
    - if: steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/lockstep
        key: ${{ steps.source.outputs.key }}
    - shell: bash
      env:
        SUITE: ${{ inputs.suite }}
        TARGET: ${{ inputs.target }}
        ADAPTER: ${{ inputs.adapter }}
        KNOWN_FAILURES: ${{ inputs.known-failures }}
        OPTIONS: ${{ inputs.options }}
        REPORT: ${{ inputs.report }}
      run: PATH="$RUNNER_TEMP/lockstep/bin:$PATH" bash "$GITHUB_ACTION_PATH/ci/action.sh"
    - if: ${{ !cancelled() }}
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.report }}
        path: |
          ${{ inputs.report }}
          lockstep-failures
        if-no-files-found: ignore
