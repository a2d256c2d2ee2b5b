# From the top of the checkout: docker build -f docker/Dockerfile -t landfall .

# Both must be of one Debian release, since the binary uses the system's libraries.
ARG RUST_IMAGE=docker.io/library/rust:1.95-bookworm
ARG BASE_IMAGE=docker.io/library/debian:bookworm-slim

FROM ${RUST_IMAGE} AS toolchain
WORKDIR /src
# Only these, so that a change to the code installs nothing again.
COPY scripts/setup.sh scripts/
COPY scripts/sandbox/lib/jdk.sh scripts/sandbox/lib/
RUN scripts/setup.sh build

FROM toolchain AS build
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target \
    cargo build --release --locked && cp target/release/landfall /landfall

# `--build-context binary=FOLDER` takes FOLDER/landfall instead, and compiles nothing.
FROM scratch AS binary
COPY --from=build /landfall /landfall

FROM ${BASE_IMAGE} AS base
RUN apt-get update && apt-get install -y --no-install-recommends \
    ca-certificates libcurl4 libgssapi-krb5-2 libsasl2-2 libsasl2-modules-gssapi-mit libssl3 zlib1g \
    && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 --create-home landfall

# Kafka, HDFS, HBase and Hive in one container, with their tools. It fetches their jars when it first starts.
FROM base AS sandbox
WORKDIR /opt/landfall
COPY scripts scripts
# Java's packages link manual pages into a folder that slim images lack.
RUN mkdir -p /usr/share/man/man1 && scripts/setup.sh servers secure && rm -rf /var/lib/apt/lists/*
COPY config config
COPY docker docker
COPY --from=binary /landfall /usr/local/bin/landfall
ENV PATH=/opt/landfall/scripts/sandbox:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin \
    LANG=C.UTF-8 SANDBOX_DIR=/home/landfall/sandbox DEMO_BINARY=/usr/local/bin/landfall
USER 10001
CMD ["docker/hadoop", "serve"]

# Last, so that it is the default target.
FROM base AS landfall
COPY --from=binary /landfall /usr/local/bin/landfall
USER 10001
# The one folder that it may write.
WORKDIR /home/landfall
ENTRYPOINT ["landfall"]
CMD ["--help"]
