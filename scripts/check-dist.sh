#!/usr/bin/env bash
# Installs the project outside the checkout by each of its four routes, and runs a command through each.
# shellcheck source=scripts/check-lib.sh
. "$(dirname "$0")/check-lib.sh"
load_env

version=v0.0.0-check
module=github.com/dashback/sandbox
export SANDBOX_QUEUE=$name SANDBOX_VFS_ROOT=$work/caches SANDBOX_HTTP_ADDR=127.0.0.1:0
admin_url=$SANDBOX_DATABASE_URL
export SANDBOX_DATABASE_URL=${admin_url/\/postgres\?//$name?}
worker=

stop_worker() {
  [ -n "$worker" ] || return 0
  local pid=$worker
  worker=
  kill "$pid" && wait "$pid"
}

clean_up() {
  set +e
  stop_worker
  docker rmi "$name:archive" "$name:go-install"
  psql "$admin_url" -c "DROP DATABASE IF EXISTS \"$name\" WITH (FORCE)"
  redis() { redis-cli --no-auth-warning -u "${SANDBOX_REDIS_URL/\/:/\/default:}" "$@"; }
  redis --scan --pattern "*{$name}*" | while read -r key; do redis del "$key"; done
  redis srem asynq:queues "$name"
  rm -rf "$work"
}
trap 'clean_up >>"$log" 2>&1' EXIT

# serve ROUTE DIR: builds the image with the programs in DIR, and leaves their worker running.
serve() {
  export SANDBOX_IMAGE=$name:$1
  expect "$1: the programs know their version" "worker version $version, enqueue version $version" \
    "$("$2/worker" --version), $("$2/enqueue" --version)"
  quietly "$2/worker" image --base "$base" --network host --tag "$SANDBOX_IMAGE"
  quietly "$2/worker" doctor
  "$2/worker" 2>"$dev/$1.log" &
  worker=$!
  wait_for "$1" grep -q '"msg":"ready"' "$dev/$1.log"
}

# try_package ROUTE SPEC
try_package() {
  mkdir "$work/$1"
  cd "$work/$1"
  echo '{}' >package.json
  quietly npm install --no-audit --no-fund "$2"
  cp "$root/scripts/check-package.mjs" .
  expect "$1: a command runs, by import and by require" "archive go-install" "$(node check-package.mjs acme 'xargs <routes')"
}

base=$("$root/scripts/base-image.sh")
need systemd-analyze systemd
quietly psql "$admin_url" -c "CREATE DATABASE \"$name\""

say "making a repository of the checkout, and a release of that"
repo=$work/repo
copy_checkout "$repo"
cd "$repo"
quietly git init
quietly git add .
quietly git -c user.name=check -c user.email=check@example.com -c commit.gpgsign=false commit -m check
quietly git -c tag.gpgsign=false tag "$version"
quietly make dist
cd dist
quietly sha256sum --check SHA256SUMS

for archive in *.tar.gz; do
  tar -x -C "$work" -f "$archive"
  IFS=_ read -r _ _ os arch <<<"${archive%.tar.gz}"
  expect "$archive is for its platform, without cgo" "CGO_ENABLED=0 GOARCH=$arch GOOS=$os" \
    "$(go version -m "$work/${archive%.tar.gz}" | grep -oE '(CGO_ENABLED|GOARCH|GOOS)=.*' | sort -u | xargs)"
done

say "the archive"
cd "$work"
unpacked=$work/dashback-sandbox_${version#v}_linux_$(go env GOHOSTARCH)
serve archive "$unpacked"
expect "archive: a command runs" archive "$("$unpacked/enqueue" --company acme 'echo archive | tee routes')"
stop_worker || die "the worker did not stop cleanly; see .dev/archive.log"
# systemd-analyze wants the program to exist, and only warns of a misspelt key.
sed "s|/usr/local/bin|$unpacked|" "$unpacked/deploy/dashback-sandbox.service" >"$name.service"
expect "archive: systemd accepts the unit" "" \
  "$(systemd-analyze verify --recursive-errors=no "./$name.service" 2>&1 || echo failed)"

say "go install from a git URL"
# A module cache of its own keeps this made-up version out of the real one, which supplies the libraries.
quietly env GOBIN="$work/bin" CGO_ENABLED=0 GOPRIVATE=$module \
  GOMODCACHE="$work/modules" GOPROXY="file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)" \
  GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$repo.insteadOf" GIT_CONFIG_VALUE_0="https://$module" \
  go install -trimpath -modcacherw "$module/cmd/...@$version"
serve go-install "$work/bin"
expect "go-install: a command runs on the same files" "archive go-install" \
  "$(bin/enqueue --company acme 'echo go-install >>routes; xargs <routes')"

say "the npm package"
try_package npm-tarball "$repo/dist/dashback-sandbox-${version#v}.tgz"
try_package npm-git "git+file://$repo#$version"
stop_worker || die "the worker did not stop cleanly; see .dev/go-install.log"
