# docker build --build-arg VERSION=1.2.3 -t roost .
# Without VERSION, the version comes from git.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION TARGETOS TARGETARCH
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -w -X github.com/roost/roost/internal/version.release=${VERSION#v}" -o /out/roost ./cmd/roost \
    && mkdir /out/data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/roost /usr/bin/roost
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
ENV ROOST_DATA_DIR=/data
VOLUME /data
EXPOSE 2181
ENTRYPOINT ["/usr/bin/roost"]
# HTTP can read and write nodes, so it stays inside unless --http opens it.
CMD ["serve", "--listen", ":2181"]
