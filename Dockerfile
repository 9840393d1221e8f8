# An image with sluice, broker and controller, and nothing else: no shell, no C library, no root.
#
#   docker build -t sluice:dev .    compiles them in a Go image
#   make image                      compiles them on this machine, and pulls no image

# The stage that the programs come from: compiled or prebuilt.
ARG PROGRAMS=compiled

FROM --platform=$BUILDPLATFORM golang:1.26 AS compiled
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION=devel
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -X github.com/sluicemq/sluice/internal/cli.version=$VERSION" -o /out/ ./cmd/...
RUN mkdir /empty

FROM scratch AS prebuilt
COPY dist/image/out/ /out/
COPY dist/image/empty/ /empty/

FROM $PROGRAMS AS programs

FROM scratch
COPY --from=programs --chmod=755 /out/ /usr/local/bin/
# Docker gives a new named volume the owner of the folder that it covers.
COPY --from=programs --chown=65532:65532 /empty/ /var/lib/sluice/
ENV PATH=/usr/local/bin
USER 65532:65532
WORKDIR /var/lib/sluice
ENTRYPOINT ["sluice"]
