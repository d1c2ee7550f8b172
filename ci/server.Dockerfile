# lockstep-server with FoundationDB support. From the root of the repository:
#
#     docker build -f ci/server.Dockerfile -t lockstep-server .

ARG RUST=rust:1.100-bookworm
ARG FOUNDATIONDB=foundationdb/foundationdb:7.3.78
ARG BASE=debian:bookworm-slim

FROM ${FOUNDATIONDB} AS foundationdb

FROM ${RUST} AS build
RUN apt-get update -qq && apt-get install -y -qq --no-install-recommends libclang-dev
COPY --from=foundationdb /usr/lib/libfdb_c.so /usr/lib/
COPY . /lockstep
WORKDIR /lockstep
RUN CARGO_PROFILE_RELEASE_STRIP=true cargo build --locked --release -p lockstep-server --features fdb

FROM ${BASE}
COPY --from=foundationdb /usr/lib/libfdb_c.so /usr/lib/
COPY --from=build /lockstep/target/release/lockstep-server /usr/local/bin/
USER 65534:65534
# Not an argument, so that it stays when others are given.
ENV LOCKSTEP_LISTEN=0.0.0.0:8008
EXPOSE 8008
ENTRYPOINT ["lockstep-server"]
