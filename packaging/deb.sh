#!/usr/bin/env bash
# Packs what `make deb` has installed into $1/deb/root.
set -euo pipefail

loaded=$(scripts/packages.sh depends loaded)
cd "$1/deb"
architecture=$(dpkg --print-architecture)
strip --strip-unneeded root/usr/bin/taper
find root/usr/lib -type f -name '*.so*' -exec strip --strip-unneeded {} +
strip --strip-debug root/usr/lib/*/libtaper.a
gzip -9n root/usr/share/man/man1/taper.1
mv root/usr/share/doc/taper/{LICENSE,copyright}
rm root/usr/lib/*/taper-*/installed-files

# The plug-ins are left out of this, since taper runs without what they need. So are the libraries
# that it loads on first use, which packages.sh names.
mkdir debian root/DEBIAN && touch debian/control
linked=$(dpkg-shlibdeps -O root/usr/bin/taper "$(find root/usr/lib -type f -name 'libtaper.so.*')")

echo 'activate-noawait ldconfig' >root/DEBIAN/triggers
cat >root/DEBIAN/control <<END
Package: taper
Version: $TAPER_VERSION
Architecture: $architecture
Maintainer: The taper authors
Section: science
Priority: optional
Installed-Size: $(du -sk root/usr | cut -f1)
Depends: ${linked#*=}, $loaded
Recommends: dataset-fashion-mnist, ca-certificates
Suggests: openmpi-bin, libjansson-dev, libpcre2-dev, libutf8proc-dev, zlib1g-dev
Description: deep-learning training engine in C
 A command that trains models on images, tables and texts, and a library with
 PyTorch's tensors, autograd, modules, optimizers and data loaders.
END
dpkg-deb --root-owner-group --build root "../taper_${TAPER_VERSION}_$architecture.deb"
