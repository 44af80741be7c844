# From the repository's root: docker build -f deploy/Dockerfile -t drover .
FROM --platform=$BUILDPLATFORM golang:1.26 AS source
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .

FROM source AS build-drover
ARG TARGETOS TARGETARCH REVISION VERSION=dev
RUN --mount=type=cache,target=/root/.cache/go-build \
    GOOS=$TARGETOS GOARCH=$TARGETARCH make build VERSION="$VERSION" REVISION="$REVISION"
# Root's group may write there too, because a capture runs as root with no right to override permissions.
RUN install -d -o 65532 -g 0 -m 770 /state/var/lib/drover

FROM source AS build-shop
ARG TARGETOS TARGETARCH
RUN --mount=type=cache,target=/root/.cache/go-build \
    GOOS=$TARGETOS GOARCH=$TARGETARCH CGO_ENABLED=0 go build -trimpath -o shop ./internal/demo/shop

FROM scratch AS shop
COPY --from=build-shop /src/shop /shop
USER 65532:65532
ENTRYPOINT ["/shop"]

FROM scratch AS drover
COPY --from=source /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=source /usr/local/go/lib/time/zoneinfo.zip /src/LICENSE /
COPY --from=build-drover /src/drover /drover
COPY --from=build-drover /state/ /
# A published port does not reach the container's loopback.
ENV DROVER_WEB_LISTEN_ADDRESS=:10073
ENV ZONEINFO=/zoneinfo.zip
ENV STATE_DIRECTORY=/var/lib/drover
VOLUME /var/lib/drover
USER 65532:65532
EXPOSE 10073
ENTRYPOINT ["/drover"]
CMD ["run"]
