# From the top of the checkout: docker build -f docker/Dockerfile -t batchd .
FROM golang:1.27 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION
RUN docker/rootfs.sh /rootfs "$VERSION"

FROM scratch
COPY --from=build /rootfs/ /
# A copy of an empty folder is the one way to give a folder an owner without a shell.
COPY --from=build --chown=65532:65532 /rootfs/jobs/ /data/
COPY --from=build --chown=65532:65532 /rootfs/jobs/ /tmp/
USER 65532:65532
ENV PATH=/usr/local/bin BATCHD_DATA=/data/batchd
WORKDIR /data
VOLUME /data
ENTRYPOINT ["/usr/local/bin/batchd"]
CMD ["serve", "/jobs"]
