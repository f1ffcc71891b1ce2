# POSTGRES_PASSWORD=$(openssl rand -hex 16) docker compose up --build
# Keep that password, in a .env file for example: the database is made with it.
services:
  taskledger:
    build: .
    restart: unless-stopped
    stop_grace_period: 15s
    ports: ["127.0.0.1:7420:7420"]
    environment:
      TASKLEDGER_DATABASE_URL: postgres://taskledger:${POSTGRES_PASSWORD:?set it to letters and digits}@postgres/taskledger
    # Holds the admin token, for `docker compose exec taskledger taskledger token create ROLE`.
    volumes: ["ledger:/var/lib/taskledger"]
    depends_on:
      postgres:
        condition: service_healthy
  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: taskledger
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to letters and digits}
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      test: ["CMD", "pg_isready", "--host=127.0.0.1", "--username=taskledger"]
      interval: 2s
      retries: 30
volumes:
  ledger:
  postgres:
