#!/bin/sh
# Fails unless the sources compile against musl's headers. The arguments are flags and sources.
set -eu

# musl-gcc does not search the system's headers, so it is lent those of the other libraries.
headers=$(mktemp -d)
trap 'rm -r "$headers"' EXIT
for name in yaml.h jansson.h jansson_config.h zlib.h zconf.h stb turbojpeg.h curl pcre2.h utf8proc.h uchardet; do
    for path in "/usr/include/$name" "/usr/include/$(gcc -print-multiarch)/$name"; do
        [ ! -e "$path" ] || ln -sfn "$path" "$headers/$name"
    done
done
musl-gcc -isystem "$headers" -Werror -fsyntax-only "$@"
