#!/bin/bash
# The health check. It asks /readyz with bash alone, which spares the image an HTTP client.
set -eu

exec 3<>"/dev/tcp/127.0.0.1/${SANDBOX_HTTP_ADDR##*:}"
printf 'GET /readyz HTTP/1.0\r\n\r\n' >&3
read -r _ status _ <&3
tail -n 1 <&3
[ "$status" = 200 ]
