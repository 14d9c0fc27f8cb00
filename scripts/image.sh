#!/usr/bin/env bash
# Builds dashback-sandbox:latest, or with `data` dashback-sandbox:data, unless it is up to date.
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"
load_env

case ${1:-} in
'') data=false ;;
data) data=true ;;
*) die "usage: $0 [data]" ;;
esac

base=$("$root/scripts/base-image.sh")
out=$dev/image
mkdir -p "$out"
cd "$root"
# Without version stamps, a commit that leaves the supervisor alone leaves the image alone.
CGO_ENABLED=0 GOOS=linux go build -trimpath -buildvcs=false -ldflags='-s -w' -o "$out/" ./cmd/sandbox-init
go build -buildvcs=false -o "$out/" ./cmd/worker

# The engine logs only when there is work. A private one has no route out but the host's network.
"$out/worker" image --base "$base" --data="$data" --network host 2>&1 >/dev/null | {
  if read -r first; then
    say "building the sandbox image${1:+ for data work}"
    { echo "$first" && cat; } >"$dev/image.log"
  fi
} || die "the image could not be built; see .dev/image.log"
