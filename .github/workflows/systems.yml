name: Other systems
on: [push, pull_request]
permissions:
  contents: read

jobs:
  foundationdb:
    runs-on: ubuntu-24.04
    env:
      LOCKSTEP_FDB_IMAGE: foundationdb/foundationdb:7.3.78
      LOCKSTEP_SERVER_IMAGE: lockstep-server
      LOCKSTEP_FDB_CLUSTER_FILE: /tmp/fdb.cluster
    steps:
      - uses: actions/checkout@v7
      - run: rustup default 1.100
      - run: sudo apt-get update -qq && sudo apt-get install -y -qq libclang-dev
      - name: Start a cluster on loopback, and take its client library
        run: |
          echo ci:ci@127.0.0.1:4500 > "$LOCKSTEP_FDB_CLUSTER_FILE"
          docker run -d --name fdb --network host -v /var/tmp --entrypoint fdbserver "$LOCKSTEP_FDB_IMAGE" \
            -C /var/tmp/fdb.cluster --seed-connection-string ci:ci@127.0.0.1:4500 -p 127.0.0.1:4500 \
            -d /var/tmp/data -L /var/tmp --knob-min-available-space-ratio 0
          until docker exec fdb test -s /var/tmp/fdb.cluster; do docker top fdb; sleep 1; done
          docker exec fdb fdbcli -C /var/tmp/fdb.cluster --timeout 60 --exec 'configure new single ssd'
          sudo docker cp -L fdb:/usr/lib/libfdb_c.so /usr/lib/
      - run: docker build -f ci/server.Dockerfile -t "$LOCKSTEP_SERVER_IMAGE" .
      - run: cargo test --locked --workspace --all-features
  windows:
    runs-on: windows-latest
    steps:
      - uses: actions/checkout@v7
      - run: rustup default 1.100
      - run: cargo build --locked -p lockstep-client -p lockstep-php -p lockstep-model
  macos:
    runs-on: macos-latest
    steps:
      - uses: actions/checkout@v7
      - run: rustup default 1.100
      - run: cargo build --locked -p lockstep-client -p lockstep-php -p lockstep-model -p lockstep-server -p lockstep
