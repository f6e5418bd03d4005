# DATA=/path/to/data docker compose -f deploy/docker/compose.yaml run --rm --user "$(id -u)" client \
#     scan cohort.bed --response traits.tsv --scheduler tcp://scheduler:8786 --out run.zarr
name: dspur

x-member: &member
  image: dspur:0.2.0
  build: {context: ../.., dockerfile: deploy/docker/Dockerfile}
  networks: [cluster]

services:
  scheduler:
    <<: *member
    command: [dask, scheduler, --no-dashboard, --dashboard-address, "127.0.0.1:0"]
  worker:
    <<: *member
    command: [dask, worker, "tcp://scheduler:8786", --nthreads, "1", --memory-limit, 4GB, --no-dashboard, --dashboard-address, "127.0.0.1:0"]
    volumes: ["${DATA:?set DATA to the folder of your data}:/data:ro"]
    deploy: {replicas: 4}
    depends_on: [scheduler]
  client:
    <<: *member
    entrypoint: [dspur]
    environment: {DASK_DSPUR__TIMEOUT: "120"}
    volumes: ["${DATA:?set DATA to the folder of your data}:/data"]
    depends_on: [worker]
    profiles: [job]

# Whoever reaches the scheduler can run code on it, so no port is published and there is no route out.
networks:
  cluster: {internal: true}
