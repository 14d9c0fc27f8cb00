#!/usr/bin/env bash
# Runs both Compose files for real, under names of their own, and removes them again.
# shellcheck source=scripts/check-lib.sh
. "$(dirname "$0")/check-lib.sh"
load_env

stack=$work/stack
host=$stack/deploy
registry=127.0.0.1:$(free_port)
registry_pid=

clean_up() {
  set +e
  touch "$work/stop"
  for project in "$host" "$stack"; do
    (cd "$project" && docker compose logs --tail 30 && docker compose --profile tools down --volumes --remove-orphans)
  done
  kill "$registry_pid"
  wait
  docker images --digests --format '{{.Repository}}:{{.Tag}} {{.Repository}}@{{.Digest}}' | tr ' ' '\n' |
    grep -E "^(${name}[:-]|$registry/)" | grep -vF '<none>' | xargs -n 1 docker rmi --no-prune
  rm -rf "$work"
}
trap 'clean_up >>"$log" 2>&1' EXIT

enqueue() { "$work/enqueue" --redis-url "$redis_url" "$@"; }
workers() { docker compose ps --quiet worker | sort; }
healthy() { docker compose ps --format '{{.Health}}' "$1" | grep -cx healthy || true; }
status_of() { curl -s -o /dev/null -w '%{http_code}' "$@"; }

# The last line for a name wins.
set_env() { printf '%s\n' "$@" >>.env; }

# The containers that mount a folder of the current project's caches: an id and that folder a line.
sandboxes() {
  local caches
  caches=$(docker inspect -f '{{range .Mounts}}{{if .Name}}{{.Source}}{{end}}{{end}}' "$(workers | head -n 1)")
  docker ps --quiet | xargs docker inspect -f '{{.Id}}{{range .Mounts}} {{.Source}}{{end}}' 2>/dev/null |
    grep -F " ${caches:?}/" | sed "s| $caches/| |" | sort || true
}

connect() { redis_url=redis://:$(sed -n 's/^REDIS_PASSWORD=//p' .env)@$(docker compose port redis 6379); }

# under_load WHAT COMMAND...: sends numbered commands, one after another, for as long as COMMAND takes.
under_load() {
  local what=$1 company=load-$RANDOM load
  shift
  rm -f "$work/stop"
  (
    n=0
    until [ -e "$work/stop" ]; do
      n=$((n + 1))
      enqueue --company "$company" "sleep 0.2; echo $n >>counted" || exit
    done
    echo "$n" >"$work/sent"
  ) 2>>"$log" &
  load=$!
  quietly "$@"
  touch "$work/stop"
  wait "$load" || die "$what: a command failed; see $log"
  expect "$what: each of $(cat "$work/sent") commands counts once" \
    "$(seq "$(cat "$work/sent")")" "$(enqueue --company "$company" 'cat counted')"
}

prepare() {
  if ! docker compose version >/dev/null 2>&1; then
    "$root/scripts/tools.sh" docker-compose
    export DOCKER_CONFIG=$work/docker
    mkdir -p "$DOCKER_CONFIG/cli-plugins"
    ln -s "$dev/tools/bin/docker-compose" "$DOCKER_CONFIG/cli-plugins/"
  fi
  "$root/scripts/tools.sh" docker-registry curl
  # The development settings would win over .env.
  unset "${!SANDBOX_@}"
  socket=${DOCKER_HOST:-unix:///var/run/docker.sock}
  socket=${socket#unix://}

  copy_checkout "$stack"
  cd "$stack"
  cp .env.example .env
  expect "the stack has no password of its own" refused "$(docker compose config --quiet 2>>"$log" || echo refused)"
  rm .env
  quietly scripts/compose.sh env
  set_env "COMPOSE_PROJECT_NAME=$name" "BUILT_IMAGE=$name:sandbox" "DOCKER_SOCKET=$socket" BUILD_NETWORK=host \
    REDIS_PORT=0 POSTGRES_PORT=0 DASHBOARD_PORT=0 SANDBOX_SPARE_CONTAINERS=1
  local kind base
  for kind in debian go node redis postgres; do
    base=$("$root/scripts/base-image.sh" "$kind")
    set_env "${kind^^}_IMAGE=$base"
  done
}

check_make_run() {
  say "make run, as on macOS; building the worker takes a few minutes"
  local first
  # shellcheck disable=SC2016 # the sandbox expands it
  expect "make run runs a command" "it's 1000" "$(make run SYSTEM=Darwin CMD='echo "it'\''s $UID" | tee kept' </dev/null)"
  first=$(workers)
  expect "make run keeps files" "it's 1000" "$(make run SYSTEM=Darwin CMD='cat kept' </dev/null)"
  expect "make run keeps its worker" "$first" "$(workers)"
}

check_three_workers() {
  say "three workers"
  quietly docker compose up --wait --scale worker=3
  connect
  (cd "$root" && go build -o "$work/enqueue" ./cmd/enqueue)
  expect "all three are healthy" 3 "$(healthy worker)"

  local n pids=()
  for n in $(seq 24); do
    enqueue --company "c$n" --json "echo $n >own; mkdir -m 0 closed; sleep 5" >"$work/reply-$n" &
    pids+=($!)
  done
  for n in "${pids[@]}"; do wait "$n"; done
  expect "all three take work" 3 "$(cat "$work"/reply-* | grep -oE '"worker": ?"[^"]*"' | sort -u | wc -l)"
  expect "each mounts folders of a cache of its own" 3 "$(sandboxes | cut -d ' ' -f 2 | cut -d / -f 1 | sort -u | wc -l)"
  expect "each company has its own file" "$(seq 24)" "$(for n in $(seq 24); do enqueue --company "c$n" 'cat own'; done)"
  expect "the files are in Postgres" 24 \
    "$(docker compose exec -T postgres psql -U sandbox -Atc "SELECT count(*) FROM modelvfs WHERE path = 'own'" </dev/null)"
  expect "worker doctor has nothing to warn of" ok "$(docker compose exec -T worker worker doctor </dev/null | cut -d ' ' -f 1 | sort -u)"
}

check_doors() {
  local dashboard password
  dashboard=http://$(docker compose port dashboard 8080)/queues/
  password=$(sed -n 's/^SANDBOX_DASHBOARD_PASSWORD=//p' .env)
  expect "ports are on loopback only" 127.0.0.1 \
    "$(docker compose ps --quiet | xargs -n 1 docker port | sed 's/.* //; s/:[0-9]*$//' | sort -u)"
  expect "the dashboard needs its password" "401 200" "$(status_of "$dashboard") $(status_of -u ":$password" "$dashboard")"
  expect "Redis needs its password" NOAUTH \
    "$(docker compose exec -T redis env -u REDISCLI_AUTH redis-cli ping </dev/null | grep -o NOAUTH)"
  expect "Postgres needs its password" "no password" \
    "$(docker compose exec -T postgres psql -w -h postgres -U sandbox -c '' </dev/null 2>&1 | grep -o 'no password')"
}

add_tool() {
  docker build --network host --build-arg "SANDBOX_IMAGE=$name:sandbox" -t "$name:tools" - <deploy/tools.Dockerfile &&
    wait_for check-compose enqueue --company demo 'dc --version'
}

check_upgrades() {
  say "upgrades under load"
  local old
  old=$(workers)
  set_env "SANDBOX_IMAGE=$name:tools"
  expect "roll.sh gives up on workers that can't start" "the old ones stay" \
    "$(deploy/roll.sh >"$work/roll" 2>&1 || grep -o 'the old ones stay' "$work/roll")"
  expect "and keeps the old ones" "$old" "$(docker compose ps --all --quiet worker | sort)"

  docker tag "$name:sandbox" "$name:tools"
  quietly docker compose build --build-arg VERSION=v0.0.0-next
  under_load "new workers" deploy/roll.sh
  expect "they are of the new version" "worker version v0.0.0-next" "$(docker compose exec -T worker worker --version </dev/null)"
  expect "three are healthy, and none is old" "3 0" "$(healthy worker) $(comm -12 <(echo "$old") <(workers) | wc -l)"

  old=$(workers)
  expect "the image has no dc" absent "$(enqueue --company demo 'command -v dc || echo absent')"
  under_load "an image with dc" add_tool
  expect "the image changed under the same workers" "$old" "$(workers)"
}

# push IMAGE REPOSITORY: prints the digest, and drops the name so that Compose has to pull it.
push() {
  docker tag "$1" "$registry/$2"
  docker push "$registry/$2" | grep -oE 'sha256:[0-9a-f]{64}'
  quietly docker rmi "$registry/$2"
}

check_worker_host() {
  say "the worker-only file, with a registry on loopback and the stack's Redis and Postgres"
  printf 'version: 0.1\nhttp: {addr: "%s"}\nstorage: {filesystem: {rootdirectory: "%s"}}\n' \
    "$registry" "$work/registry" >"$work/registry.yml"
  docker-registry serve "$work/registry.yml" >"$dev/registry.log" 2>&1 &
  registry_pid=$!
  wait_for registry curl -fs "http://$registry/v2/"

  local urls before port
  urls=$(docker compose exec -T worker env </dev/null | grep -E '^SANDBOX_(REDIS|DATABASE)_URL=')
  before=$(sandboxes | cut -d ' ' -f 1) # Docker lists a container's mounts in no fixed order.
  [ -n "$before" ] || die "the stack has no sandboxes"
  cd "$host"
  cp worker.env.example .env
  port=$(free_port)
  set_env "COMPOSE_PROJECT_NAME=$name-host" "DOCKER_SOCKET=$socket" "HTTP_PORTS=$port-$((port + 1))" "$urls" \
    SANDBOX_QUEUE=host SANDBOX_SPARE_CONTAINERS=1 "REGISTRY=$registry" \
    "WORKER_DIGEST=$(push "$name-worker" dashback-sandbox-worker)" "IMAGE_DIGEST=$(push "$name:tools" dashback-sandbox)"
  echo "networks: {default: {name: ${name}_default, external: true}}" >docker-compose.override.yml
  quietly docker compose up --wait
  expect "a pinned worker runs a command" 42 "$(enqueue --queue host --company pinned 'dc -e "6 7 * p"')"
  expect "it is ready on its port" 200 "$(status_of "http://$(docker compose port worker 8080)/readyz")"
  SANDBOX_QUEUE=host under_load "a new pinned worker" env -u SANDBOX_QUEUE ./roll.sh
  quietly docker compose down --volumes
  cd "$stack"
  expect "the other project's sandboxes were left alone" "" "$(comm -23 <(echo "$before") <(sandboxes | cut -d ' ' -f 1))"
}

check_down() {
  say "stopping and starting"
  local slow ids
  # Longer than the ten seconds that Docker gives by default.
  enqueue --company demo 'echo started; sleep 20; echo finished | tee -a kept' >"$work/slow" &
  slow=$!
  wait_for check-compose grep -q started "$work/slow"
  ids=$(sandboxes | cut -d ' ' -f 1)
  [ -n "$ids" ] || die "the stack has no sandboxes"
  quietly scripts/compose.sh down
  wait "$slow" || true
  expect "down lets a running command finish" "started finished" "$(xargs <"$work/slow")"
  expect "down leaves no sandbox" "" "$(docker ps --all --quiet --no-trunc | grep -xF "$ids")"
  quietly docker volume rm "${name}_caches"
  expect "files outlast the stack and its caches" $'it\'s 1000\nfinished' "$(make run SYSTEM=Darwin CMD='cat kept' </dev/null)"
}

prepare
check_make_run
check_three_workers
check_doors
check_upgrades
check_worker_host
check_down
