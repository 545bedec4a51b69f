#!/bin/sh
# Installs what the tests in this folder need, on Debian 12 or later. Run it as root.
set -eu

packages="bubblewrap buildah chromium chromium-driver curl debootstrap iproute2 nftables podman systemd util-linux"
if dpkg-query --show --showformat '${db:Status-Status}\n' $packages 2>&1 | grep -qvx installed; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $packages
fi

# Prometheus is only unpacked, since installing it would start a service that listens on every address.
prometheus="${XDG_CACHE_HOME:-$HOME/.cache}/condorlet-lab/prometheus"
if [ ! -x "$prometheus/usr/bin/prometheus" ]; then
    mkdir -p "$prometheus"
    apt-get update -qq
    (cd "$prometheus" && apt-get download -qq prometheus && dpkg -x prometheus_*.deb . && rm prometheus_*.deb)
fi

# Debian 12 has only the first version of Compose, which cannot read our file.
compose="${XDG_CACHE_HOME:-$HOME/.cache}/condorlet-lab/compose"
if [ -x "$compose/bin/docker-compose" ] || docker compose version >/dev/null 2>&1; then
    exit 0
elif command -v micromamba >/dev/null; then
    micromamba create --yes --quiet --prefix "$compose" --channel conda-forge docker-compose
else
    echo "The tests that read deploy/compose.yaml will skip: install Compose 2 or micromamba." >&2
fi
