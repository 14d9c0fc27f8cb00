# Shared by check-compose.sh and check-dist.sh, which work on a copy of the checkout in a temporary folder.
# shellcheck shell=bash
# shellcheck source=scripts/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

# shellcheck disable=SC2034 # the checks use it
work=$(mktemp -d)
name=dashback-check-$$
log=$dev/$(basename "$0" .sh).log
: >"$log"

# copy_checkout DIR: all that git tracks or would add, as it is now.
copy_checkout() {
  mkdir "$1"
  (cd "$root" && git ls-files -z -co --exclude-standard | tar -c --null --ignore-failed-read -T -) | tar -x -C "$1"
}

# quietly COMMAND...: shows the output only on a failure.
quietly() {
  "$@" </dev/null >>"$log" 2>&1 && return
  tail -n 20 "$log" >&2
  die "'$*' failed; see $log"
}

# expect WHAT WANTED GOT
expect() {
  [ "$2" = "$3" ] || die "$1: wanted '$2', got '$3'"
  printf 'ok  %s\n' "$1"
}
