# Set POSTGRES_PASSWORD and SYSTEM2_API_KEY, in the environment or in .env. See docs/deploying.md.
x-system2: &system2
  build: .
  restart: unless-stopped
  stop_grace_period: 30s
  environment:
    SYSTEM2_DATABASE_URL: postgresql://system2@postgres/system2
    # Kept out of the URL, so that the password needs no escaping.
    PGPASSWORD: ${POSTGRES_PASSWORD:?choose a database password}
    SYSTEM2_API_KEY: ${SYSTEM2_API_KEY:?choose an API key}
    # Passed on where they are set.
    SYSTEM2_WRITE_KEY:
    SYSTEM2_ESTIMATOR:
    SYSTEM2_VISIT_GAP_MINUTES:
    SYSTEM2_EVENT_WEIGHTS:
    SYSTEM2_OBJECTIVE:
    SYSTEM2_SESSIONS:
    SYSTEM2_EXPERIMENT:
    SYSTEM2_HIT_BUDGET:
    SYSTEM2_UTILITY_WEIGHT:
    SYSTEM2_EXCLUDE_SEEN:
    SYSTEM2_LOG_LEVEL:
  depends_on:
    postgres:
      condition: service_healthy

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: system2
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a database password}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the image's first, temporary server listens on a socket only.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, system2]
      interval: 2s
      retries: 30

  api:
    <<: *system2
    command: [system2, serve, --host, 0.0.0.0, --no-refit]
    ports:
      - 127.0.0.1:8000:8000

  worker:
    <<: *system2
    command: [system2, worker, --heartbeat, /tmp/heartbeat, --scheduler, "${DASK_SCHEDULER:-}"]
    healthcheck:
      test: [CMD-SHELL, "find /tmp/heartbeat -mmin -1 | grep -q ."]
      interval: 10s
      start_period: 30s

  # Started by: DASK_SCHEDULER=tcp://scheduler:8786 docker compose --profile dask up
  scheduler:
    build: .
    profiles: [dask]
    restart: unless-stopped
    command: [dask, scheduler, --no-dashboard]
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 8786))"]

  shards:
    <<: *system2
    profiles: [dask]
    # Dask would allow each worker only one core's share of the memory.
    command: [dask, worker, "tcp://scheduler:8786", --nworkers, "2", --nthreads, "1", --memory-limit, 8GB]
    healthcheck:
      disable: true  # Dask's nanny restarts its own workers

volumes:
  postgres:
