#!/bin/bash
# Runs each script in /cases under plain `bash -c`, with pipes for all three streams.
for script in /cases/*.sh; do
  find . -mindepth 1 -delete
  name=${script%.sh}
  IFS= read -r -d '' source <"$script"
  # shellcheck disable=SC2002,SC2016 # the input must be a pipe, and the inner shell expands $1
  {
    cat /cases/input | env -u SHLVL setsid bash -c 'exec env -u SHLVL bash -c -- "$1" 2>&1 >&3 3>&-' - "$source" | cat >"$name.err"
    echo "${PIPESTATUS[1]}" >"$name.code"
  } 3>&1 | cat >"$name.out"
done
