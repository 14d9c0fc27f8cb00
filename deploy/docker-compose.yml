# Workers alone, for a host whose Redis and Postgres are elsewhere. Both images are pinned by digest.
# Copy worker.env.example to .env beside this file, fill it in, and run `docker compose up --wait`.
name: dashback-sandbox-host

x-sandbox-image: &sandbox-image ${REGISTRY:?set it in .env}/dashback-sandbox@${IMAGE_DIGEST:?set it in .env}

services:
  # A worker pulls no image, so this service does, and exits.
  image:
    image: *sandbox-image
    entrypoint: ["true"]
    network_mode: none

  worker:
    image: ${REGISTRY}/dashback-sandbox-worker@${WORKER_DIGEST:?set it in .env}
    env_file: [.env]
    environment:
      SANDBOX_IMAGE: *sandbox-image
    volumes:
      - type: bind
        source: ${DOCKER_SOCKET:-/var/run/docker.sock}
        target: /var/run/docker.sock
      - caches:/var/lib/dashback-sandbox
    # The second port is for the worker that roll.sh starts beside the first.
    ports: ["127.0.0.1:${HTTP_PORTS:-8080-8081}:8080"]
    read_only: true
    cap_drop: [ALL]
    # The files in the caches belong to the sandbox's user.
    cap_add: [CHOWN, DAC_OVERRIDE, FOWNER]
    security_opt: ["no-new-privileges:true"]
    extra_hosts: ["host.docker.internal:host-gateway"]
    depends_on:
      image: {condition: service_completed_successfully}
    stop_grace_period: ${STOP_GRACE:-150s}
    restart: unless-stopped
    logging:
      driver: json-file
      options: {max-size: 20m, max-file: "5"}

volumes:
  caches:
