#!/usr/bin/env bash
# Prints the name of a base image: the official one where it can be had, and otherwise a like one built
# here. The kind is node (the default, for the sandbox), or debian, go, redis or postgres (for Compose).
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"
load_env

kind=${1:-node}
debian=dashback-base-debian:bookworm
case $kind in
node) official=node:22-bookworm-slim standin=dashback-base-node:22 ;;
debian) official=debian:bookworm-slim standin=$debian ;;
go) official=golang:1.26-bookworm standin=dashback-base-go:1.26 ;;
redis) official=redis:7.4-bookworm standin=dashback-base-redis:7.0 ;;
postgres) official=postgres:17-bookworm standin=dashback-base-postgres:15 ;;
*) die "usage: $0 [node|debian|go|redis|postgres]" ;;
esac
context=$dev/base-$kind

present() { docker image inspect "$1" >/dev/null 2>&1; }

build_debian() {
  need mmdebstrap mmdebstrap
  say "building Debian bookworm from this machine's package sources"
  local mirror options
  # shellcheck disable=SC2016 # apt expands it
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Codename: bookworm' | head -n 1)
  options=$(apt-config dump | grep -E '^Acquire::(https?::Proxy|Check-)' || true)
  as_root mmdebstrap --variant=minbase --format=tar --aptopt="${options:-APT::Install-Recommends false}" \
    --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
    --dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt=force-unsafe-io \
    bookworm - ${mirror:+"$mirror"} 2>"$dev/base-image.log" |
    docker import --change 'ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin' - "$debian.new" >/dev/null ||
    die "mmdebstrap failed; see .dev/base-image.log"
  docker tag "$debian.new" "$debian"
  docker rmi "$debian.new" >/dev/null
}

gather_node() {
  have micromamba || die "$official can't be pulled. Load it with 'docker load', or install micromamba so that a like image can be built"
  say "adding Node 22 from conda-forge"
  micromamba create -y -q -p "$context/node" --relocate-prefix /opt/node --always-copy \
    --override-channels -c conda-forge nodejs=22 >"$dev/base-image.log" 2>&1 ||
    die "micromamba failed; see .dev/base-image.log"
  rm -rf "$context"/node/{include,conda-meta,share} "$context"/node/lib/*.a
}

build_on_debian() {
  rm -rf "$context"
  mkdir "$context"
  cp "$root/docker/base/$kind.Dockerfile" "$context/Dockerfile"
  case $kind in
  node) gather_node ;;
  go)
    cp -RL --no-preserve=ownership "$(go env GOROOT)" "$context/go"
    chmod -R u+w "$context/go"
    cp "${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}" "$context/ca-certificates.crt"
    ;;
  *) cp "$root/docker/base/$kind.sh" "$context/entrypoint.sh" ;;
  esac
  # A private engine has no route out but the host's network.
  DOCKER_BUILDKIT=0 docker build --force-rm --network host --build-arg "BASE_IMAGE=$debian" -t "$standin" "$context" \
    >>"$dev/base-image.log" 2>&1 || die "docker build failed; see .dev/base-image.log"
  rm -rf "$context"
}

if present "$official"; then
  echo "$official"
elif present "$standin"; then
  echo "$standin"
elif say "pulling $official" && timeout 600 docker pull -q "$official" >/dev/null 2>&1; then
  echo "$official"
else
  say "no image registry can be reached, so a like base is built here"
  present "$debian" || build_debian
  [ "$kind" = debian ] || build_on_debian
  echo "$standin"
fi
