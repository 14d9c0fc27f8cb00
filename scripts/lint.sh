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
say "the npm package's linter and type checker"
(cd node && npm run --silent lint)
