#!/usr/bin/env bash
# Builds the tests for 64-bit Arm in the folder $1, and runs those of the kernels under qemu-user.
# It needs Debian 12 and root. Further arguments name other cases of the tests.
set -euo pipefail
cd "$(dirname "$0")/.."

readonly ARCH=aarch64-linux-gnu
build=$(realpath -m "${1:?usage: check-arm.sh FOLDER [CASE...]}")
packages="$(scripts/packages.sh list libraries) check"
# Other packages get another root.
root=$build/root-$(cksum <<<"$packages" | cut -d' ' -f1)
shift
[ $# -gt 0 ] || set -- ops reference basics attention norms recurrent

scripts/packages.sh install arm
mkdir -p "$build"
[ -d "$root" ] || mmdebstrap --quiet --variant=extract --arch=arm64 --include="$packages" bookworm "$root"
find "$root" -lname '/*' ! -lname "$root/*" | while read -r link; do ln -sfn "$root$(readlink "$link")" "$link"; done

libraries=$root/usr/lib/$ARCH
export PKG_CONFIG_LIBDIR=$libraries/pkgconfig PKG_CONFIG_SYSROOT_DIR=$root
make "$build/tests" BUILD="$build" CC="$ARCH-gcc --sysroot=$root" CUDA=0 MPI=0 \
    CFLAGS='-O2 -Wall -Wextra -Werror' LDFLAGS="-L$libraries"
for case; do CK_RUN_CASE=$case qemu-aarch64 -L "$root" "$build/tests"; done
