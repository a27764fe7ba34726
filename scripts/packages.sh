#!/bin/sh
# The system packages that taper needs, in groups.
#   packages.sh install GROUP...  installs the missing ones on Debian and Ubuntu; elsewhere names them
#   packages.sh list GROUP        names them
#   packages.sh check             installs nothing, and fails if the build lacks something
set -eu

packages_of() {
    case $1 in
    build) echo gcc binutils "$(packages_of libraries)" ;;
    libraries) echo libc6-dev libopenblas-openmp-dev libyaml-dev libjansson-dev zlib1g-dev libstb-dev libturbojpeg0-dev libcurl4-openssl-dev libpcre2-dev libutf8proc-dev ;;
    data) echo dataset-fashion-mnist ;;
    test) echo check g++ pkg-config locales bsdutils cmake groff-base libopenmpi-dev openmpi-bin ;;
    lint) echo clang clang-format clang-tidy g++ shellcheck ;;
    bench) echo time libopenmpi-dev openmpi-bin ;;
    deb) echo dpkg-dev ;;
    arm) echo gcc-aarch64-linux-gnu libc6-dev-arm64-cross pkg-config qemu-user mmdebstrap ;;
    bare) echo mmdebstrap ;;
    coverage) echo gcovr ;;
    python) echo python3-venv ;;
    *) echo "packages.sh: there is no group $1" >&2 && exit 2 ;;
    esac
}

check() {
    missing=
    for need in stdio.h:libc6-dev yaml.h:libyaml-dev jansson.h:libjansson-dev zlib.h:zlib1g-dev \
        stb/stb_image_write.h:libstb-dev turbojpeg.h:libturbojpeg0-dev curl/curl.h:libcurl4-openssl-dev pcre2.h:libpcre2-dev utf8proc.h:libutf8proc-dev; do
        echo "#include <${need%:*}>" | ${CC:-cc} -DPCRE2_CODE_UNIT_WIDTH=8 -E -x c - >/dev/null 2>&1 || missing="$missing ${need#*:}"
    done
    [ -n "$missing" ] || return 0
    echo "To build, taper needs a C compiler and these packages (by their Debian names):$missing" >&2
    echo "On Debian and Ubuntu, 'make quickstart' and 'make test' install them." >&2
    exit 1
}

is_installed() { [ "$(dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null | sort -u)" = installed ]; }

install() {
    wanted=
    for group; do wanted="$wanted $(packages_of "$group")"; done
    if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian or Ubuntu, so nothing is installed. taper needs your system's" >&2
        echo "equivalents of:$wanted" >&2
        return 0
    fi

    missing=
    for package in $wanted; do is_installed "$package" || missing="$missing $package"; done
    [ -n "$missing" ] || return 0
    echo "Installing the missing packages:$missing" >&2
    as_root=
    if [ "$(id -u)" != 0 ]; then
        as_root=sudo
        command -v sudo >/dev/null || {
            echo "That needs root. As root, run: apt-get update && apt-get install$missing" >&2
            exit 1
        }
    fi
    # One unreachable source fails the update, though the packages may be in another.
    $as_root apt-get update -qq || true
    # shellcheck disable=SC2086
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        -o DPkg::Lock::Timeout=300 $missing >/dev/null
}

case ${1:-} in
check) check ;;
list) packages_of "$2" ;;
install) shift && install "$@" ;;
*) echo "usage: packages.sh install GROUP... | list GROUP | check" >&2 && exit 2 ;;
esac
