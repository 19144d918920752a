# batchd with NATS, PostgreSQL and a publisher of sample orders. From this folder:
#
#   export SECRET=$(openssl rand -hex 16)
#   docker compose up --build
#
# The page is at http://localhost:8420, and its token is that secret.
name: batchd

x-batchd: &batchd
  build: {context: .., dockerfile: docker/Dockerfile}
  read_only: true
  cap_drop: [ALL]

services:
  batchd:
    <<: *batchd
    command: [serve, /jobs]
    environment:
      NATS_URL: nats://nats:4222
      NATS_TOKEN: ${SECRET:?set SECRET}
      BATCHD_HTTP: 0.0.0.0:8420
      BATCHD_HTTP_TOKEN: ${SECRET}
      DATABASE_URL: postgres://postgres:${SECRET}@postgres/postgres
    ports: ["127.0.0.1:8420:8420"]
    volumes: ["./jobs:/jobs:ro", "batchd:/data"]
    tmpfs: [/tmp]
    stop_grace_period: 30s
    restart: unless-stopped

  publisher:
    <<: *batchd
    command: [publish, orders.new, /samples/orders.jsonl]
    environment:
      NATS_URL: nats://nats:4222
      NATS_TOKEN: ${SECRET}
    volumes: ["../examples/orders:/samples:ro"]
    depends_on: [batchd]
    # It fails, having published nothing, until batchd has created the stream.
    restart: on-failure

  nats:
    image: nats:2
    command: [--jetstream, --store_dir, /data, --auth, "${SECRET}"]
    volumes: ["nats:/data"]

  postgres:
    image: postgres:17
    environment:
      POSTGRES_PASSWORD: ${SECRET}
    volumes: ["./schema.sql:/docker-entrypoint-initdb.d/schema.sql:ro", "postgres:/var/lib/postgresql/data"]

volumes:
  batchd:
  nats:
  postgres:
