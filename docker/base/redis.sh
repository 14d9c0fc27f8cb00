#!/bin/sh
# Like the official image, this runs the server as the user redis, and any other program as it is.
set -eu

if [ "$1" = redis-server ] && [ "$(id -u)" = 0 ]; then
  chown -R redis .
  exec setpriv --reuid redis --regid redis --clear-groups "$@"
fi
exec "$@"
