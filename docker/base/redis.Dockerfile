# Stands in for redis:7.4-bookworm where no image registry can be reached, with Debian's Redis.
ARG BASE_IMAGE
FROM ${BASE_IMAGE}
RUN useradd --system --uid 999 --user-group redis \
 && apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends redis-server \
 && rm -rf /var/lib/apt/lists/* \
 && install -d -o redis -g redis /data
COPY entrypoint.sh /usr/local/bin/
VOLUME /data
WORKDIR /data
EXPOSE 6379
ENTRYPOINT ["entrypoint.sh"]
CMD ["redis-server"]
