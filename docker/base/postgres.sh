#!/bin/bash
# Honours what docker-compose.yml uses of the official image: POSTGRES_USER, POSTGRES_PASSWORD and
# POSTGRES_DB apply to an empty volume, and TCP opens only once the database exists.
set -euo pipefail

[ "$1" = postgres ] || exec "$@"
if [ "$(id -u)" = 0 ]; then
  chown -R postgres "$PGDATA" /var/run/postgresql
  exec setpriv --reuid postgres --regid postgres --clear-groups "$0" "$@"
fi

if [ ! -s "$PGDATA/PG_VERSION" ]; then
  user=${POSTGRES_USER:-postgres}
  database=${POSTGRES_DB:-$user}
  initdb --username "$user" --pwfile <(echo "${POSTGRES_PASSWORD:?}")
  pg_ctl start --wait --options "-c listen_addresses=''"
  [ "$database" = postgres ] || createdb --username "$user" "$database"
  pg_ctl stop --wait
  echo "listen_addresses = '*'" >>"$PGDATA/postgresql.conf"
  echo 'host all all all scram-sha-256' >>"$PGDATA/pg_hba.conf"
fi
exec "$@"
