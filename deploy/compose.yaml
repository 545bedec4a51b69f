# A pool on one machine. See docs/lab/deploy.md.
#
#   docker compose up --build --detach --scale worker=4
#   docker compose exec submit bash
name: condorlet

x-common: &common
  image: condorlet
  pull_policy: never
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  head:
    <<: *common
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        BASE: ${CONDORLET_BASE:-debian:bookworm-slim}
    command: [head, --address, "${CONDORLET_ADDRESS:-head}"]
    environment:
      CONDORLET_SUBMITTER: ${CONDORLET_SUBMITTER:-user}
    ports:
      - "${CONDORLET_PUBLISH:-127.0.0.1}:9618-9621:9618-9621"
    read_only: true
    tmpfs: [/tmp]
    volumes:
      - queue:/var/lib/condorlet
      - join-key:/keys/join
      - submit-token:/keys/submit
      - ./pool.conf:/etc/condorlet/pool.conf:ro
    shm_size: 128m
    mem_limit: 2g
    stop_grace_period: 30s

  worker:
    <<: *common
    command: [worker, head]
    # Root, with only what it takes to run each job under a uid of its own. The group may read the key.
    user: "0:9618"
    cap_add: [CHOWN, KILL, SETGID, SETUID]
    working_dir: /
    depends_on:
      head: {condition: service_healthy}
    volumes:
      - join-key:/keys/join:ro
      - ./pool.conf:/etc/condorlet/pool.conf:ro
    shm_size: 128m
    # What each worker advertises, less RESERVED_MEMORY.
    cpus: ${CONDORLET_WORKER_CPUS:-2}
    mem_limit: ${CONDORLET_WORKER_MEMORY:-4g}
    pids_limit: 4096
    stop_grace_period: 90s

  submit:
    <<: *common
    command: [submit, --pool, head]
    depends_on:
      head: {condition: service_healthy}
    healthcheck:
      test: [CMD, condorlet, whoami]
      interval: 60s
    volumes:
      - home:/home/condorlet
      - submit-state:/var/lib/condorlet
      - submit-token:/keys/submit:ro
    mem_limit: 1g

volumes:
  queue:
  join-key:
  submit-token:
  submit-state:
  home:
