#!/usr/bin/env bash
# Runs every linter, on the tests too.
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"
cd "$root"

scripts/tools.sh golangci-lint shellcheck actionlint
scripts/build.sh

say "gofmt and golangci-lint"
golangci-lint run ./...
say "shellcheck"
git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck -x
say "actionlint"
actionlint
if docker compose version >/dev/null 2>&1; then compose=(docker compose); else
  scripts/tools.sh docker-compose
  compose=(docker-compose)
fi
say "docker-compose.yml"
REDIS_PASSWORD=x POSTGRES_PASSWORD=x SANDBOX_DASHBOARD_PASSWORD=x "${compose[@]}" config --quiet
say "the npm package's linter and type checker"
(cd node && npm run --silent lint)
