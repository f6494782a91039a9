#!/usr/bin/env bash
# Builds the files of a release into dist/. docs/maintaining.md lists them, and the variables.
set -euo pipefail
cd "$(dirname "$0")/.."

fail() { echo "dist: $*" >&2; exit 1; }

name=tenant-replicator
version=$(sed -n '1,/^version/s/^version = "\(.*\)"/\1/p' Cargo.toml)
profile=${CARGO_PROFILE:-release}
repository=${IMAGE_REPOSITORY:-$name}
target=$(rustc --print host-tuple)
case $target in
  x86_64-*-linux-*) platform=linux-amd64 ;;
  aarch64-*-linux-*) platform=linux-arm64 ;;
  *) fail "a static binary can be built on Linux for amd64 or arm64, not on $target" ;;
esac

command -v helm >/dev/null || fail "helm is not installed"
for key in version appVersion; do
  grep -qxF "$key: $version" config/chart/Chart.yaml ||
    fail "$key in config/chart/Chart.yaml is not $version, as in Cargo.toml"
done
[[ ${TAG:-v$version} == "v$version" ]] || fail "the tag is $TAG, but Cargo.toml has the version $version"
[[ $repository =~ ^([a-z0-9.-]+:[0-9]+/)?[a-z0-9._/-]+$ ]] ||
  fail "IMAGE_REPOSITORY must be an image's name in lower case and without a tag, not $repository"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
out=$work/dist
mkdir "$out"

# Naming the target keeps the static flag away from procedural macros, which cannot be static.
# Naming the package keeps the features that only the tests want out of the binary.
RUSTFLAGS='-C target-feature=+crt-static' \
  cargo build --locked --profile "$profile" --target "$target" --package "$name" --bin "$name"
if [[ $profile == dev ]]; then folder=debug; else folder=$profile; fi
install -m 755 "${CARGO_TARGET_DIR:-target}/$target/$folder/$name" "$work"
install -m 644 LICENSE "$work"
tar -czf "$out/$name-$version-$platform.tar.gz" --owner=0 --group=0 -C "$work" "$name" LICENSE

cp -R config "$work"
cp LICENSE "$work/config/chart"
sed -i "s|^  repository: .*|  repository: $repository|" "$work/config/chart/values.yaml"
helm package "$work/config/chart" --destination "$out" >/dev/null

# install_file MODE FOLDER
install_file() {
  cat >"$work/kustomization.yaml" <<END
resources: [config/$2]
images: [{name: $name, newName: "$repository", newTag: "$version"}]
END
  kubectl kustomize "$work" >"$out/install-$1.yaml"
}
install_file in-place default
install_file beside-capsule beside-capsule

# The CRDs stay apart, so that deleting an install file never deletes a resource or a Tenant.
"$work/$name" crds >"$out/crds-in-place.yaml"
"$work/$name" crds --api-group "$name.dev" >"$out/crds-beside-capsule.yaml"
cp crds/standalone/tenants.yaml "$out/crd-tenant.yaml"

(cd "$out" && sha256sum -- * >../SHA256SUMS && mv ../SHA256SUMS .)
rm -rf dist
mv "$out" dist
ls dist
