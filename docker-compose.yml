# Postgres, the server and a CPU worker; with `--profile gpu`, a worker on this machine's card too.
# There is no default secret: see docs/deploying.md.
name: warpdiff

# A setting with no value is passed on from .env or the shell, if it is set there.
x-settings: &settings
  WARPDIFF_LIMITS:
  WARPDIFF_LOG:
  WARPDIFF_LOG_FORMAT:

x-worker: &worker
  build: { context: ., target: worker }
  environment:
    <<: *settings
    WARPDIFF_NO_FETCH:
    WARPDIFF_SERVER: http://server:8080
    WARPDIFF_WORKER_TOKEN: ${WARPDIFF_WORKER_TOKEN:?set it in .env, to the output of `openssl rand -hex 32`}
  # Workers run strangers' code, so they have no route to the database.
  networks: [fleet]
  # Toolkits, header libraries and Python environments.
  volumes: ["toolkits:/var/lib/warpdiff"]
  depends_on:
    server: { condition: service_healthy }
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 2m
  restart: unless-stopped

services:
  postgres:
    image: postgres:15-bookworm
    environment:
      POSTGRES_USER: warpdiff
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env, to the output of `openssl rand -hex 32`}
    networks: [database]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, because the image's first, temporary server answers on the socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, warpdiff]
      interval: 2s
      retries: 60
    restart: unless-stopped

  server:
    build: { context: ., target: server }
    environment:
      DATABASE_URL: postgres://warpdiff:${POSTGRES_PASSWORD:?}@postgres/warpdiff
      WARPDIFF_WORKER_TOKEN: ${WARPDIFF_WORKER_TOKEN:?}
      <<: *settings
      WARPDIFF_PUBLIC_URL:
      WARPDIFF_PROXIES:
      WARPDIFF_REQUIRE_TOKEN:
      WARPDIFF_RUNS_PER_HOUR:
      WARPDIFF_MAX_QUEUED:
      WARPDIFF_MAX_UPLOAD_MIB:
      WARPDIFF_RETENTION_DAYS:
      WARPDIFF_LEASE_SECONDS:
      WARPDIFF_QUEUE_PATIENCE_SECONDS:
    networks: [database, fleet]
    ports: ["${WARPDIFF_PUBLISH:-127.0.0.1:8080}:8080"]
    depends_on:
      postgres: { condition: service_healthy }
    init: true
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 15s
    restart: unless-stopped

  worker: *worker

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

networks:
  database: { internal: true }
  fleet:

volumes:
  postgres:
  toolkits:
