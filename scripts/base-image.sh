#!/usr/bin/env bash
# Prints the name of a base for the sandbox image: the official Node image where it can be had, and
# otherwise a like one built here from Debian's packages and conda-forge's Node.
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"
load_env

official=node:22-bookworm-slim
debian=dashback-base-debian:bookworm
node=dashback-base-node:22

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

build_node() {
  have micromamba || die "$official can't be pulled. Load it with 'docker load', or install micromamba so that a like image can be built"
  say "adding Node 22 from conda-forge"
  local context=$dev/base-node
  rm -rf "$context"
  micromamba create -y -q -p "$context/node" --relocate-prefix /opt/node --always-copy \
    --override-channels -c conda-forge nodejs=22 >"$dev/base-image.log" 2>&1 ||
    die "micromamba failed; see .dev/base-image.log"
  rm -rf "$context"/node/{include,conda-meta,share} "$context"/node/lib/*.a
  cp "$root/docker/base/node.Dockerfile" "$context/Dockerfile"
  DOCKER_BUILDKIT=0 docker build -q --network none --build-arg "BASE_IMAGE=$debian" -t "$node" "$context" \
    >>"$dev/base-image.log" 2>&1 || die "docker build failed; see .dev/base-image.log"
  rm -rf "$context"
}

if present "$official"; then
  echo "$official"
elif present "$node"; then
  echo "$node"
elif say "pulling $official" && timeout 600 docker pull -q "$official" >/dev/null 2>&1; then
  echo "$official"
else
  say "no image registry can be reached, so a like base is built here"
  present "$debian" || build_debian
  build_node
  echo "$node"
fi
