FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock build.rs ./
COPY src src
COPY migrations migrations
COPY examples examples
COPY benches benches
RUN cargo install --locked --root /usr/local --path .

# No PostgreSQL in here: set TASKLEDGER_DATABASE_URL, as compose.yaml does.
FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 7420 --create-home --home-dir /var/lib/taskledger taskledger
COPY --from=build /usr/local/bin/taskledger /usr/local/bin/
USER 7420
ENV TASKLEDGER_LISTEN=0.0.0.0:7420 TASKLEDGER_DATA_DIR=/var/lib/taskledger
EXPOSE 7420
HEALTHCHECK --interval=10s --timeout=3s --start-period=20s CMD ["curl", "-fsS", "http://127.0.0.1:7420/readyz"]
ENTRYPOINT ["taskledger"]
CMD ["serve"]
