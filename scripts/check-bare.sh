#!/usr/bin/env bash
# Runs `make quickstart` and `make test`, or the goals given, on the last commit: each in a new
# Debian 12 root that has only apt and make. It needs root, and takes some minutes for each.
set -euo pipefail
cd "$(dirname "$0")/.."

[ $# -gt 0 ] || set -- quickstart test
scripts/packages.sh install bare
source=$(mktemp)
trap 'rm "$source"' EXIT
git archive --prefix=taper/ HEAD >"$source"

for goal; do
    mmdebstrap --variant=apt --include=make --customize-hook="tar-in $source /" \
        --customize-hook="chroot \"\$1\" env -i HOME=/root PATH=/usr/sbin:/usr/bin bash -c 'time make -C /taper $goal'" \
        bookworm /dev/null
done
