# Trialyard on one machine. Run ./make-env once, then `docker compose up --detach --build --wait`.
name: trialyard

x-role: &role
  image: ${TRIALYARD_IMAGE:-trialyard:local}
  # The service `migrate` builds or pulls it.
  pull_policy: never
  # As a container's first process, a role that is still starting would ignore SIGTERM.
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  networks: [default, data]
  logging: &logging
    driver: local
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}
  healthcheck:
    test: [CMD, python3, -ISc, "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8400/healthz')"]
    interval: 10s
    timeout: 10s
    # A new worker may have to pull the sandboxes' image.
    start_period: 6m

x-database: &database
  TRIALYARD_DATABASE_URL: postgresql://trialyard:${POSTGRES_PASSWORD:?run ./make-env first}@postgres/trialyard

x-queue: &queue
  TRIALYARD_REDIS_URL: redis://:${REDIS_PASSWORD:?run ./make-env first}@redis:6379/0
  TRIALYARD_CONFIG: /etc/trialyard/trialyard.toml

x-settings: &settings
  type: bind
  source: ${TRIALYARD_SETTINGS:-./trialyard.toml}
  target: /etc/trialyard/trialyard.toml
  read_only: true
  bind: {create_host_path: false}

services:
  migrate:
    <<: *role
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args: [BASE_IMAGE, BUILD_IMAGE]
    pull_policy: missing
    command: [migrate]
    environment: *database
    restart: "no"
    healthcheck: {disable: true}
    depends_on:
      postgres: {condition: service_healthy}

  api:
    <<: *role
    command: [api, --host=0.0.0.0]
    environment:
      <<: *database
      # Not from TRIALYARD_TOKEN, which a shell may hold for a client, and which would then win over .env.
      TRIALYARD_TOKEN: ${TRIALYARD_ADMIN_TOKEN:?run ./make-env first}
      TRIALYARD_SCRAPE_TOKEN: ${TRIALYARD_SCRAPE_TOKEN:?run ./make-env first}
      TRIALYARD_CONFIG: /etc/trialyard/trialyard.toml
    env_file: [{path: api.env, required: false}]
    volumes: [*settings]
    ports: ["${TRIALYARD_ADDRESS:-127.0.0.1:8400}:8400"]
    stop_grace_period: 15s

  worker:
    <<: *role
    command:
      - worker
      - --concurrency=${TRIALYARD_CONCURRENCY:-16}
      - --grace-seconds=120
      - --health-port=8400
    stop_grace_period: 150s
    deploy:
      replicas: ${TRIALYARD_WORKERS:-2}
    environment:
      <<: [*database, *queue]
    env_file: [{path: worker.env, required: false}]
    # Whoever can use this socket is root on the host. See docs/compose.md.
    volumes:
      - *settings
      - ${DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
    group_add: ["${DOCKER_GID:?run ./make-env first}"]
    extra_hosts: ["host.docker.internal:host-gateway"]

  scheduler:
    <<: *role
    command: [scheduler, --health-port=8400]
    environment:
      <<: [*database, *queue]
    env_file: [{path: scheduler.env, required: false}]
    volumes: [*settings]

  postgres:
    image: ${POSTGRES_IMAGE:-postgres:18}
    environment:
      POSTGRES_USER: trialyard
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run ./make-env first}
    volumes: ["postgres:/var/lib/postgresql"]
    shm_size: 256mb
    networks: [data]
    restart: unless-stopped
    logging: *logging
    healthcheck:
      # Over TCP, on which the server that sets up a new database does not listen.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=trialyard]
      interval: 3s
      start_period: 2m

  redis:
    image: ${REDIS_IMAGE:-redis:8}
    # Nothing is lost with what it holds, so it saves nothing.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?run ./make-env first}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run ./make-env first}
    networks: [data]
    restart: unless-stopped
    logging: *logging
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 3s
      start_period: 1m

  prometheus:
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    command:
      - --config.file=/etc/prometheus/prometheus.yaml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    secrets: [scrape_token]
    ports: ["${PROMETHEUS_ADDRESS:-127.0.0.1:9090}:9090"]
    restart: unless-stopped
    logging: *logging

  alertmanager:
    image: ${ALERTMANAGER_IMAGE:-prom/alertmanager:v0.28.1}
    command:
      - --config.file=/etc/alertmanager/alertmanager.yaml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
    volumes: ["./alertmanager:/etc/alertmanager:ro", "alertmanager:/alertmanager"]
    ports: ["${ALERTMANAGER_ADDRESS:-127.0.0.1:9093}:9093"]
    restart: unless-stopped
    logging: *logging

secrets:
  scrape_token: {environment: TRIALYARD_SCRAPE_TOKEN}

networks:
  data: {internal: true}

volumes:
  postgres:
  prometheus:
  alertmanager:
