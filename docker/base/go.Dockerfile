# Stands in for golang:1.26-bookworm where no image registry can be reached. It holds this machine's Go,
# and trusts the certificates that this machine trusts, so that it can reach the same module proxy.
ARG BASE_IMAGE
FROM ${BASE_IMAGE}
COPY go /usr/local/go
COPY ca-certificates.crt /etc/ssl/certs/
ENV GOPATH=/go GOTOOLCHAIN=local PATH=/go/bin:/usr/local/go/bin:$PATH
WORKDIR /go
