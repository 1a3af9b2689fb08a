# Two images from one binary: `server`, and `worker`, which is the default and can be either.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked --bin warpdiff && cp target/release/warpdiff /usr/local/bin/

FROM debian:bookworm-slim AS base
# Debian drops superseded versions from its archive, so a pinned one would stop building.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /var/lib/warpdiff warpdiff
ENV WARPDIFF_HOME=/var/lib/warpdiff WARPDIFF_LISTEN=0.0.0.0:8080
ENTRYPOINT ["warpdiff"]

FROM base AS server
COPY --from=build /usr/local/bin/warpdiff /usr/local/bin/
USER 10001
EXPOSE 8080
HEALTHCHECK --interval=10s CMD ["curl", "--fail", "--silent", "http://127.0.0.1:8080/healthz"]
CMD ["serve"]

FROM base AS worker
# g++ builds `reference` functions. pip fetches toolkits and Python environments at run time, since they may not be
# shipped in an image. Triton and PyTorch's extensions include Python's headers.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ python3-dev python3-pip \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /usr/local/bin/warpdiff /usr/local/bin/
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001
CMD ["worker"]
