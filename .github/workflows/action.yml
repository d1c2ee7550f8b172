name: The action
on: [push, pull_request]
permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: ./
        with:
          target: builtin
          report: reports/server
      - uses: ./
        with:
          suite: check-client
          adapter: python3 ci/adapters/example-client.py
          report: reports/client
