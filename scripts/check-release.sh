#!/usr/bin/env bash
# Builds and installs the last commit from its tarball and from a clone, deletes each source, and
# checks what is left. It takes some minutes. The arguments go to make, as CUDA=0 may.
set -euo pipefail
cd "$(dirname "$0")/.."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
make dist BUILD="$work/dist"
mkdir "$work/tarball"
tar -xf "$work"/dist/taper-*.tar.gz -C "$work/tarball" --strip-components=1
git clone -q "file://$PWD" "$work/clone"

for source in tarball clone; do
    make -C "$work/$source" install PREFIX="$work/from $source" "$@" | tail -n 1
    rm -rf "${work:?}/$source"
    scripts/check-installed.sh "$work/from $source"
done
