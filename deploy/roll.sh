#!/usr/bin/env bash
# Replaces a Compose project's workers with no gap. `docker compose up` would stop them all first.
# Run it in the project's folder, once the new worker image is built or its digest is in .env.
set -euo pipefail

workers() { docker compose ps --all --quiet worker | sort; }

# The engine gives each worker its stop grace.
retire() {
  [ -n "$1" ] || return 0
  xargs docker stop <<<"$1" | xargs docker rm >/dev/null
}

old=$(workers)
[ -n "$old" ] || { echo "this project has no workers; start it with 'docker compose up --wait'" >&2; exit 1; }

docker compose run --rm -T image </dev/null >&2
if ! docker compose up --no-deps --no-recreate --wait --wait-timeout 120 \
  --scale "worker=$((2 * $(wc -l <<<"$old")))" worker; then
  new=$(comm -13 <(echo "$old") <(workers))
  for id in $new; do docker logs --tail 3 "$id" >&2; done
  retire "$new"
  echo "the new workers did not become ready, so the old ones stay" >&2
  exit 1
fi
echo "waiting for the old workers to finish their commands" >&2
retire "$old"
