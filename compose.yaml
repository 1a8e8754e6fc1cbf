# Two Aegra instances on PostgreSQL and Redis. Put FRUGAL_SECRET, POSTGRES_PASSWORD (letters and
# digits) and the provider's key in .env, and a proxy with TLS in front. See docs/deployment.md.
x-agent: &agent
  build: .
  env_file: .env
  environment:
    DATABASE_URL: &database postgresql://frugal:${POSTGRES_PASSWORD:?set it in .env}@postgres/frugal
    FRUGAL_DATABASE_URL: *database
    FRUGAL_HOME: /home/frugal/data
    REDIS_URL: redis://redis
  restart: unless-stopped
  stop_grace_period: 45s

services:
  agent-1:
    <<: *agent
    ports: ["127.0.0.1:2026:2026"]
    depends_on:
      postgres: { condition: service_healthy }
      redis: { condition: service_healthy }
  agent-2:
    <<: *agent
    ports: ["127.0.0.1:2027:2026"]
    depends_on:
      agent-1: { condition: service_healthy } # Aegra's migrations take no lock
  postgres:
    image: postgres:17
    command: ["postgres", "-c", "max_connections=200"]
    environment:
      POSTGRES_USER: frugal
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: ["CMD", "pg_isready", "-h", "127.0.0.1", "-U", "frugal"]
      interval: 3s
      retries: 20
    restart: unless-stopped
  redis:
    image: redis:7
    command: ["redis-server", "--save", ""]
    healthcheck:
      test: ["CMD", "redis-cli", "ping"]
      interval: 3s
    restart: unless-stopped

volumes:
  postgres:
