# docs/guides/hosting/hosting.md says how to run this image, and what a container must allow for the sandbox.
ARG BUILDER=rust:1.95-bookworm
ARG RUNTIME=debian:bookworm-slim

FROM ${BUILDER} AS build
ARG PROFILE=release
# `otlp` adds traces.
ARG FEATURES=""
WORKDIR /src
COPY . .
RUN cargo install --locked --path crates/candor --profile "$PROFILE" --features "$FEATURES" --root /out

FROM ${RUNTIME}
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap ca-certificates curl git \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home candor \
    && install --directory --owner candor --group candor --mode 700 /var/lib/candor
COPY --from=build /out/bin/candor /usr/local/bin/candor

# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
ENV CANDOR_LISTEN=0.0.0.0:4180 CANDOR_DATA_DIR=/var/lib/candor HOME=/home/candor
VOLUME /var/lib/candor
EXPOSE 4180
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD curl --fail --silent --noproxy '*' --output /dev/null "http://127.0.0.1:${CANDOR_LISTEN##*:}/readyz"

# As process 1, it reaps orphans and passes signals on by itself.
ENTRYPOINT ["candor"]
CMD ["serve"]
