#!/usr/bin/env bash
# Puts pinned tools into $TOOLS_DIR/bin, unless they are there already.
#
#   hack/tools.sh control-plane   etcd, kube-apiserver, kubectl, and kube-controller-manager if it can
#   hack/tools.sh server=1.30.3   that version's control plane, into $TOOLS_DIR/kubernetes-1.30.3
#   hack/tools.sh checkers        helm, kustomize, prometheus, promtool, shellcheck, actionlint, lua,
#                                 biome, tsc and docker-registry if it can
#
# The control plane comes from $KUBEBUILDER_ASSETS if that is set, else from conda-forge, else from
# the envtest archive. ENVTEST_URL names a mirror of that archive, and ENVTEST_SHA512 another sum.
set -euo pipefail

cache=${TOOLS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/tenant-replicator}
control_plane_packages=(kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16)
checker_packages=(kubernetes-helm=4.2.0 kustomize=5.8.1 prometheus=2.34.0 shellcheck=0.11.0 biome=2.4.10 typescript=5.9.3
  actionlint=1.7.12 lua=5.1.5)
envtest="envtest-v1.34.1"

say() { echo "tools: $*" >&2; }
fail() { say "$@"; exit 1; }
has() { command -v "$1" >/dev/null; }

# link FOLDER TOOL...
link() {
  local folder=$1 tool
  shift
  for tool; do ln -sf "$folder/$tool" "$cache/bin/$tool"; done
}

# from_conda PACKAGE...: prints the folder that holds their programs.
from_conda() {
  local prefix manager
  prefix=$cache/conda-$(cksum <<<"$*" | cut -d' ' -f1)
  for manager in micromamba mamba conda; do
    if [[ ! -e $prefix/complete ]] && has "$manager"; then
      say "installing $* with $manager"
      rm -rf "$prefix"
      if "$manager" create --yes --quiet --prefix "$prefix" \
        --override-channels --channel conda-forge "$@" >&2; then
        : >"$prefix/complete"
      else
        say "$manager could not install them"
      fi
    fi
  done
  [[ -e $prefix/complete ]] && echo "$prefix/bin"
}

platform() {
  case "$(uname -s)-$(uname -m)" in
    Linux-x86_64) echo linux-amd64 ;;
    Linux-aarch64 | Linux-arm64) echo linux-arm64 ;;
    Darwin-x86_64) echo darwin-amd64 ;;
    Darwin-arm64) echo darwin-arm64 ;;
    *) fail "there is no envtest archive for $(uname -sm): set KUBEBUILDER_ASSETS" ;;
  esac
}

published_sum() {
  case $1 in
    linux-amd64) echo c5e7c237ae18a8c65d0df1214b864ecd19aa9ff4f1383dbd477c202546d778c0f74efe15750ec38f57d8de26ba17cd62f404446cdd3c975399a5d4589de35cdd ;;
    linux-arm64) echo bf13d2456183e66d084e28e1c9eed6a408fb77a06d8d1fd0461a7d9bc0c90b63d29ea67870b28f80d1f992acb026007d6f43987753c859c81d6a78bc1ca2c903 ;;
    darwin-amd64) echo d9e0464dc1708c36ab41147b5e364c8b8e201eafc14c299dcbe58ebeaa82c651b8e834647167a951ded8c6d08c616aadbae1673a54743f9c8fa15a278c78c0c0 ;;
    darwin-arm64) echo 43d7c10b74100d20044df7c73be03e26f8243a9cb7c1d3035e581ee7bb0c7ffcaf759b9e182186b5bb2f47d1608835414ca443181a02d9ecb6c9cf04b43e3809 ;;
  esac
}

sha512() {
  if has sha512sum; then sha512sum; else shasum -a 512; fi | cut -d' ' -f1
}

download_envtest() {
  local platform url expected actual
  platform=$(platform)
  url=${ENVTEST_URL:-https://github.com/kubernetes-sigs/controller-tools/releases/download/$envtest}
  url+=/$envtest-$platform.tar.gz
  expected=${ENVTEST_SHA512:-$(published_sum "$platform")}
  has curl || fail "install curl or micromamba, or set KUBEBUILDER_ASSETS"
  say "downloading $url"
  curl --fail --silent --show-error --location --output "$work/envtest.tar.gz" "$url" ||
    fail "cannot download $url: install micromamba, or set KUBEBUILDER_ASSETS"
  actual=$(sha512 <"$work/envtest.tar.gz")
  [[ $actual == "$expected" ]] || fail "$url has the SHA-512 sum $actual, not $expected"
  tar -xzf "$work/envtest.tar.gz" -C "$work"
  mv "$work/controller-tools/envtest" "$cache/$envtest"
}

control_plane() {
  local folder tool
  if [[ -n ${KUBEBUILDER_ASSETS:-} ]]; then
    for tool in etcd kube-apiserver; do
      [[ -x $KUBEBUILDER_ASSETS/$tool ]] || fail "KUBEBUILDER_ASSETS ($KUBEBUILDER_ASSETS) has no $tool"
    done
  elif folder=$(from_conda "${control_plane_packages[@]}"); then
    link "$folder" etcd kube-apiserver kube-controller-manager kubectl
  else
    [[ -d $cache/$envtest ]] || download_envtest
    link "$cache/$envtest" etcd kube-apiserver kubectl
  fi
}

# server VERSION: a folder to name in KUBEBUILDER_ASSETS, so that the pinned server stays in bin/.
server() {
  local pinned chosen assets=$cache/kubernetes-$1
  if ! pinned=$(from_conda "${control_plane_packages[@]}") || ! chosen=$(from_conda "kubernetes-server==$1"); then
    fail "cannot get Kubernetes $1: it needs micromamba, and a version that \`micromamba search kubernetes-server\` lists"
  fi
  mkdir -p "$assets"
  ln -sf "$pinned"/{etcd,kubectl} "$chosen"/{kube-apiserver,kube-controller-manager} "$assets"
}

# from_debian TOOL [PACKAGE]: from the package of its own name if there is one. Unpacking needs no
# root and starts no service.
from_debian() {
  local package=${2:-$1}
  if has "$1" || ! has apt-get; then return; fi
  if apt-cache show "$1" 2>/dev/null | grep '^Filename:' >/dev/null; then package=$1; fi
  if (cd "$work" && apt-get download -qq "$package" && dpkg-deb --extract "./$package"_*.deb debian) >/dev/null 2>&1; then
    mv "$work/debian/usr/bin/$1" "$cache/bin/$1"
  else
    say "cannot unpack $1 from this system's packages"
  fi
}

checkers() {
  local folder tool
  if folder=$(from_conda "${checker_packages[@]}"); then
    link "$folder" helm kustomize prometheus shellcheck actionlint lua biome node
    # The package's own launcher works only in an activated environment.
    link "$folder/../lib/node_modules/typescript/bin" tsc
  fi
  PATH=${KUBEBUILDER_ASSETS:+$KUBEBUILDER_ASSETS:}$cache/bin:$PATH
  # conda-forge's prometheus lacks promtool.
  from_debian promtool prometheus
  from_debian docker-registry
  for tool in kube-controller-manager helm kustomize prometheus promtool shellcheck actionlint lua biome tsc chromium \
    docker-registry openssl; do
    has "$tool" || say "$tool is not installed: the tests and checks that need it will fail"
  done
}

(($#)) || fail "usage: hack/tools.sh control-plane|server=VERSION|checkers..."
mkdir -p "$cache/bin"
cache=$(cd "$cache" && pwd)
work=$(mktemp -d "$cache/partial.XXXXXX")
trap 'rm -rf "$work"' EXIT
for group; do
  case $group in
    control-plane) control_plane ;;
    server=?*) server "${group#server=}" ;;
    checkers) checkers ;;
    *) fail "unknown group $group: expected control-plane, server=VERSION or checkers" ;;
  esac
done
