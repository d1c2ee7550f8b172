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
    description: The folder that gets the JUnit, JSON and HTML reports. The artifact is named after it
    default: lockstep-report
  features:
    description: Cargo features to build Lockstep with, of containers and fdb. fdb needs libfdb_c on the runner
    default: ""

runs:
  using: composite
  steps:
    - id: names
      shell: bash
      env:
        FEATURES: ${{ inputs.features }}
        REPORT: ${{ inputs.report }}
      run: bash "$GITHUB_ACTION_PATH/ci/action/names.sh" >> "$GITHUB_OUTPUT"
    - id: cache
      uses: actions/cache/restore@v6
      with:
        path: ${{ runner.temp }}/lockstep
        key: ${{ steps.names.outputs.cache }}
    - if: steps.cache.outputs.cache-hit != 'true'
      shell: bash
      env:
        FEATURES: ${{ inputs.features }}
        RELEASE: ${{ github.server_url }}/${{ github.action_repository }}/releases/download/${{ github.action_ref }}
      run: bash "$GITHUB_ACTION_PATH/ci/action/install.sh" "$RUNNER_TEMP/lockstep"
    # Saved here, since a job that fails its gate saves nothing at its end.
    - if: steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v6
      with:
        path: ${{ runner.temp }}/lockstep
        key: ${{ steps.names.outputs.cache }}
    - shell: bash
      env:
        SUITE: ${{ inputs.suite }}
        TARGET: ${{ inputs.target }}
        ADAPTER: ${{ inputs.adapter }}
        KNOWN_FAILURES: ${{ inputs.known-failures }}
        OPTIONS: ${{ inputs.options }}
        REPORT: ${{ inputs.report }}
      run: PATH="$RUNNER_TEMP/lockstep/bin:$PATH" bash "$GITHUB_ACTION_PATH/ci/action/gate.sh"
    - if: ${{ !cancelled() }}
      uses: actions/upload-artifact@v7
      with:
        name: ${{ steps.names.outputs.artifact }}
        path: |
          ${{ inputs.report }}
          lockstep-failures
        if-no-files-found: ignore
        include-hidden-files: true
