#!/bin/sh
# Installs what the tests of container jobs need, on Debian 12 or later. Run it as root.
set -eu

packages="bubblewrap busybox-static docker-registry podman runc skopeo uidmap umoci"
if dpkg-query --show --showformat '${db:Status-Status}\n' $packages 2>&1 | grep -qvx installed; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $packages
fi

# Debian 12 has no Apptainer. The tests run it under another account, so it cannot be in root's home.
if [ -x /opt/apptainer/bin/apptainer ] || command -v apptainer >/dev/null; then
    exit 0
elif command -v micromamba >/dev/null; then
    micromamba create --yes --quiet --prefix /opt/apptainer --channel conda-forge apptainer
else
    echo "The tests that run Apptainer will skip: install it, or micromamba." >&2
fi
