# A worker with Chromium. From the repository's root: docker build -t holdfast .
# docs/install.md says how to run it, and what Chromium's sandbox needs.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates chromium fonts-liberation tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 900 --create-home --home-dir /data holdfast
COPY --from=build /src/target/release/holdfast /usr/local/bin/
USER 900
WORKDIR /data
VOLUME /data
# As PID 1, tini passes signals on to holdfast, and reaps the processes that a killed Chromium leaves behind.
ENTRYPOINT ["tini", "--", "holdfast"]
CMD ["worker"]
