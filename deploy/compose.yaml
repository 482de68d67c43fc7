# Two nodes on PostgreSQL, behind nginx. docs/guides/hosting/hosting.md walks through it.
name: candor

x-node: &node
  build:
    context: ..
  environment:
    CANDOR_DATABASE_URL: postgres://candor@postgres/candor
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env}
    CANDOR_SECRET_KEY: ${CANDOR_SECRET_KEY:?set it in deploy/.env}
    # A turn goes on, on the other node, when its own is stopped or dies.
    CANDOR_CLUSTER_ON_RESTART: continue
    CANDOR_LOG_FORMAT: json
    CANDOR_SANDBOX_SECCOMP: strict
    CANDOR_MODEL: ${CANDOR_MODEL:-}
    ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:-}
    OPENAI_API_KEY: ${OPENAI_API_KEY:-}
    OPENAI_BASE_URL: ${OPENAI_BASE_URL:-}
  volumes:
    - data:/var/lib/candor
  # The sandbox makes user namespaces and mounts a /proc of its own. It needs no capability for that.
  security_opt:
    - seccomp=unconfined
    - apparmor=unconfined
    - systempaths=unconfined
    - no-new-privileges=true
  cap_drop: [ALL]
  # Longer than `cluster.drain_ms`, so that running turns can finish.
  stop_grace_period: 45s
  restart: unless-stopped
  depends_on:
    postgres:
      condition: service_healthy

services:
  node1: *node
  node2: *node

  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: candor
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the server that sets a new database up listens only on a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=candor]
      interval: 2s
      retries: 30
    restart: unless-stopped

  nginx:
    image: nginx:stable
    ports:
      # Loopback only, since this example has no TLS.
      - 127.0.0.1:4180:4180
    volumes:
      - ./nginx.conf:/etc/nginx/conf.d/default.conf:ro
    restart: unless-stopped
    depends_on:
      node1:
        condition: service_healthy
      node2:
        condition: service_healthy

volumes:
  data:
  database:
