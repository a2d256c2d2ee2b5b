# docker compose up --build: Kafka, HDFS, HBase and Hive, with landfall beside them. docs/getting-started/docker.md has the rest.
name: landfall

x-sandbox: &sandbox
  build: { context: ., dockerfile: docker/Dockerfile, target: sandbox }
  # Reaps the servers, which outlive the command that starts them.
  init: true
  volumes:
    # The servers' jars and data.
    - home:/home/landfall

services:
  hadoop:
    <<: *sandbox
    hostname: hadoop
    environment:
      TOPICS: ${TOPICS:-stormwc}
    # The servers listen only on loopback, so the other services share this one's network. That is landfall's port.
    ports:
      - 127.0.0.1:${DASHBOARD_PORT:-8080}:8080
    healthcheck:
      test: [CMD, docker/hadoop, health]
      interval: 10s
      timeout: 10s
      retries: 3
      # The first start downloads the jars.
      start_period: 1h

  landfall:
    build: { context: ., dockerfile: docker/Dockerfile, target: landfall }
    network_mode: service:hadoop
    depends_on:
      hadoop: { condition: service_healthy, restart: true }
    # Reaps the programs of `exec` bolts.
    init: true
    working_dir: /pipelines
    command: [run, "${PIPELINE:-stormwc.toml}", /etc/landfall/servers.toml]
    volumes:
      - ${PIPELINES:-./config}:/pipelines:ro
      - ./docker/servers.toml:/etc/landfall/servers.toml:ro
      # For sinks on the local disk.
      - data:/home/landfall
    environment:
      # The password of the operator `admin`, if it is set.
      - LANDFALL_HTTP__OPERATORS__ADMIN
    # landfall commits and exits within 30 s.
    stop_grace_period: 35s
    healthcheck:
      test: [CMD, landfall, status, --at, "127.0.0.1:8080"]
      interval: 5s
      timeout: 5s
      start_period: 1m

  # docker compose run --rm smoke
  smoke:
    <<: *sandbox
    profiles: [smoke]
    network_mode: service:hadoop
    depends_on:
      landfall: { condition: service_healthy }
    command: [docker/smoke]

  # docker compose run --rm demo: scripts/demo, on servers of its own.
  demo:
    <<: *sandbox
    profiles: [demo]
    command: [scripts/demo]

volumes:
  data:
  home:
