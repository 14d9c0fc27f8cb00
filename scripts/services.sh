#!/usr/bin/env bash
# Starts (up) or stops (down) this checkout's Redis, Postgres and, if none is reachable, Docker engine.
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

# Socket paths are limited to about 100 bytes, so the engine's can't be under the checkout.
engine_run=/run/dashback-sandbox-$(cksum <<<"$root" | cut -d ' ' -f 1)

start_engine() {
  if ! running "$dev/docker.pid" "$dev/docker"; then
    if have docker && docker info >/dev/null 2>&1; then
      # The workers know DOCKER_HOST, but not the command line's contexts.
      DOCKER_HOST=${DOCKER_HOST:-$(docker context inspect --format '{{.Endpoints.docker.Host}}')}
      return
    fi
    [ -S /var/run/docker.sock ] && [ ! -w /var/run/docker.sock ] &&
      die "a Docker engine is running that you may not use; join the docker group and log in again"
    need dockerd docker.io
    need docker docker-cli
    [ -e /sys/kernel/security/apparmor ] && need apparmor_parser apparmor
    say "starting a private Docker engine"
    echo '{}' >"$dev/docker.json"
    as_root rm -f "$dev/docker.pid"
    as_root mkdir -p "$engine_run"
    as_root setsid -f dockerd --config-file "$dev/docker.json" --host "unix://$engine_run/docker.sock" \
      --group "$(id -gn)" --data-root "$dev/docker" --exec-root "$engine_run" --pidfile "$dev/docker.pid" \
      --iptables=false --ip-forward=false --ip-masq=false </dev/null >"$dev/docker.log" 2>&1
  fi
  export DOCKER_HOST=unix://$engine_run/docker.sock
  wait_for docker docker info
}

start_redis() {
  running "$dev/redis.pid" "$dev/redis" && return
  need redis-server redis-server
  say "starting Redis"
  mkdir -p "$dev/redis"
  free_port >"$dev/redis.port"
  printf 'requirepass %s\n' "$password" | (umask 077 && cat >"$dev/redis.conf")
  setsid -f redis-server "$dev/redis.conf" --bind 127.0.0.1 --port "$(cat "$dev/redis.port")" \
    --dir "$dev/redis" --pidfile "$dev/redis.pid" --set-proc-title no \
    --appendonly yes --save '' --maxmemory-policy noeviction </dev/null >"$dev/redis.log" 2>&1
  wait_for redis grep -q 'Ready to accept' "$dev/redis.log"
}

start_postgres() {
  running "$dev/postgres/postmaster.pid" "$dev/postgres" && return
  pg_bin >/dev/null || apt_install postgresql
  local bin as=()
  bin=$(pg_bin)
  # Postgres refuses root. Another real user might not be able to enter the checkout.
  [ "$(id -u)" = 0 ] && as=(unshare --map-user=65534 --map-group=65534)
  say "starting Postgres"
  [ -e "$dev/postgres/PG_VERSION" ] ||
    "${as[@]}" "$bin/initdb" -D "$dev/postgres" --username sandbox --pwfile "$dev/password" \
      --auth scram-sha-256 --encoding UTF8 --no-locale --no-sync >"$dev/postgres.log" 2>&1 ||
    die "initdb failed; see .dev/postgres.log"
  free_port >"$dev/postgres.port"
  setsid -f "${as[@]}" "$bin/postgres" -D "$dev/postgres" -h 127.0.0.1 -p "$(cat "$dev/postgres.port")" \
    -k '' -c max_connections=400 </dev/null >"$dev/postgres.log" 2>&1
  wait_for postgres "$bin/pg_isready" -h 127.0.0.1 -p "$(cat "$dev/postgres.port")"
}

write_env() {
  [ -s "$dev/http.port" ] || free_port >"$dev/http.port"
  {
    printf "export SANDBOX_REDIS_URL='redis://:%s@127.0.0.1:%s/0'\n" "$password" "$(cat "$dev/redis.port")"
    printf "export SANDBOX_DATABASE_URL='postgres://sandbox:%s@127.0.0.1:%s/postgres?sslmode=disable'\n" \
      "$password" "$(cat "$dev/postgres.port")"
    printf 'export SANDBOX_VFS_ROOT=%q\n' "$dev/vfs"
    printf 'export SANDBOX_QUEUE=sandbox\n'
    printf 'export SANDBOX_HTTP_ADDR=127.0.0.1:%s\n' "$(cat "$dev/http.port")"
    if [ "$DOCKER_HOST" != unix:///var/run/docker.sock ]; then printf 'export DOCKER_HOST=%q\n' "$DOCKER_HOST"; fi
  } | (umask 077 && cat >"$dev/env.new")
  mv "$dev/env.new" "$dev/env"
}

case ${1:-} in
up)
  [ -s "$dev/password" ] || (umask 077 && od -An -N16 -tx1 /dev/urandom | tr -d ' \n' >"$dev/password")
  password=$(cat "$dev/password")
  start_engine
  start_redis
  start_postgres
  write_env
  ;;
down)
  stop redis "$dev/redis.pid" "$dev/redis" TERM
  stop postgres "$dev/postgres/postmaster.pid" "$dev/postgres" INT
  stop docker "$dev/docker.pid" "$dev/docker" TERM as_root
  rm -f "$dev/env" "$dev/http.port"
  ;;
*) die "usage: $0 up|down" ;;
esac
