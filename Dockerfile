FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
# Naming the target keeps the static flag away from procedural macros, which cannot be static.
RUN RUSTFLAGS='-C target-feature=+crt-static' \
    cargo install --locked --path . --root /out --target "$(rustc --print host-tuple)"

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/bin/tenant-replicator /tenant-replicator
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/tenant-replicator"]
CMD ["run"]
