#!/usr/bin/env bash
# Runs the Go and Node tests. The services, images and programs must be ready, as `make test` leaves them.
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"
cd "$root"

scripts/tools.sh chromium git openssl pgbouncer promtool zip
load_env

say "Go tests"
go test -race -count=1 -timeout 12m ./...
say "Node tests"
(cd node && npm test)
