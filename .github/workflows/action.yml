name: The action
on: [push, pull_request]
permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: ./
        with:
          target: builtin
          report: server-report
      - uses: ./
        with:
          suite: check-client
          adapter: python3 ci/adapters/example-client.py
          report: client-report
