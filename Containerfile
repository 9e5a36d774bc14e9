# The image of "make image", for those who build with a container engine:
#
#   podman build --build-arg VERSION=v1.2.3 -t localhost/zonerouter:dev .
FROM --platform=$BUILDPLATFORM docker.io/library/golang:1.26 AS build
RUN apt-get update && apt-get install -y --no-install-recommends libcap2-bin
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION
ARG GOFIPS140=off
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags "-s -w -X main.release=$VERSION" -o /zonerouter ./cmd/zonerouter \
 && setcap cap_net_bind_service=ep /zonerouter

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /zonerouter /usr/bin/
ENV PATH=/usr/bin
USER 65532:65532
EXPOSE 80 443 1936
ENTRYPOINT ["/usr/bin/zonerouter"]
