# A head and its workers on one machine:
#   export RAY_AUTH_TOKEN=$(openssl rand -hex 32)
#   docker compose -f docker/compose.yaml up --build --detach --scale worker=4
#   tdray submit job.toml --address http://127.0.0.1:8265 --out /results/first
#   docker compose -f docker/compose.yaml cp head:/results/first runs/first
name: tdray

x-node: &node
  build:
    context: ..
    dockerfile: docker/Dockerfile
    target: cpu
  entrypoint: [ray, start, --block]
  environment:
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it to a long random string}
  init: true
  shm_size: 2gb
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  head:
    <<: *node
    # 0.0.0.0 is the container's own network. The host publishes one port, on loopback.
    command: [--head, --port=6379, --num-cpus=0, --dashboard-host=0.0.0.0]
    ports: ["127.0.0.1:8265:8265"]
    volumes: ["results:/results"] # only the driver writes results, so workers need no disk
    healthcheck:
      test: [CMD, ray, health-check, --address=head:6379]
      interval: 30s
      start_period: 60s
      start_interval: 2s

  worker:
    <<: *node
    command: ["--address=head:6379", "--num-cpus=${TDRAY_WORKER_CPUS:-1}"]
    depends_on:
      head: { condition: service_healthy }
    restart: on-failure
    deploy: { replicas: 2 }

volumes:
  results:
