# Stands in for node:22-bookworm-slim where no image registry can be reached.
ARG BASE_IMAGE
FROM ${BASE_IMAGE}
COPY node /opt/node
RUN ln -s /opt/node/bin/node /opt/node/bin/npm /opt/node/bin/npx /usr/local/bin/ \
 && groupadd --gid 1000 node \
 && useradd --uid 1000 --gid node --shell /bin/bash --create-home node
CMD ["node"]
