# The image of "make image", for those who build with a container engine:
#
#   podman build --build-arg VERSION=v1.2.3 -t localhost/zonerouter:dev .
FROM --platform=$BUILDPLATFORM docker.io/library/golang:1.26-trixie AS build
ARG TARGETARCH
RUN dpkg --add-architecture $TARGETARCH && apt-get update \
 && apt-get install -y --no-install-recommends libcap2-bin libssl3t64:$TARGETARCH
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION
ARG GOFIPS140=off
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags "-s -w -X main.release=$VERSION" \
      -o /dist/bin/linux/$TARGETARCH/zonerouter ./cmd/zonerouter \
 && setcap cap_net_bind_service=ep /dist/bin/linux/$TARGETARCH/zonerouter \
 && go run -C deploy/pack . -dist /dist libraries linux/$TARGETARCH

FROM scratch
ARG TARGETARCH
COPY --from=build /dist/libraries/ /
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /dist/bin/linux/$TARGETARCH/zonerouter /usr/bin/
ENV PATH=/usr/bin
USER 65532:65532
EXPOSE 80 443 1936
ENTRYPOINT ["/usr/bin/zonerouter"]
