# Nodeyard on PostgreSQL and Redis, for an HTTPS proxy on the same computer. See docs/deploying.md.
name: nodeyard

x-nodeyard: &nodeyard
  build: { context: .., dockerfile: deploy/Dockerfile }
  restart: unless-stopped
  env_file: .env # any other setting, such as OIDC or mail
  environment:
    NODEYARD_URL: ${NODEYARD_URL:?set it to the address that people open}
    NODEYARD_SECRET_KEY: ${NODEYARD_SECRET_KEY:?make one with openssl rand -hex 32, and keep it}
    NODEYARD_DATABASE_URL: postgres://nodeyard:${POSTGRES_PASSWORD:?make one with openssl rand -hex 16}@postgres/nodeyard
    NODEYARD_REDIS_URL: redis://redis:6379/0
    NODEYARD_COMPUTER: compose
    # The port below is open to this computer alone, so whoever reaches it is the proxy.
    FORWARDED_ALLOW_IPS: "*"
  volumes: [data:/var/lib/nodeyard]
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_started }

services:
  site:
    <<: *nodeyard
    ports: ["127.0.0.1:8000:8000"]
    healthcheck: # lets `up --wait` return only once the first start has made the admin
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 30s
      timeout: 2m
      start_period: 15m
  worker:
    <<: *nodeyard
    command: [worker]
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: nodeyard
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, nodeyard]
      interval: 15s
      retries: 20
  redis:
    image: redis:7
    restart: unless-stopped
    # It holds only hints, so nothing is saved.
    command: [redis-server, --save, ""]

volumes:
  data:
  postgres:
