#!/usr/bin/env bash
# A Debian package that keeps the tree in /usr/lib/ferry, and registers it with the alternatives
# system.
# shellcheck source=packaging/common.sh
source "$(dirname "$0")/common.sh"

command -v dpkg-deb >/dev/null || { echo "make: the Debian package needs dpkg-deb" >&2; exit 1; }
root=$work/root
ferry=$root/usr/lib/ferry
multiarch=$("${CC:-cc}" -print-multiarch)
pkgconfig=$root/usr/lib/$multiarch/pkgconfig
stage_tree "$ferry"
mkdir -p "$root"/{DEBIAN,usr/bin,usr/share/{doc,man/man1,bash-completion/completions}} \
  "$root/usr/share/zsh/vendor-completions" "$pkgconfig" "$root/usr/include/$multiarch"

for command in "$ferry"/bin/*; do
  name=${command##*/}
  [[ $name == ferry ]] || name+=.ferry
  ln -s ../lib/ferry/bin/ferry "$root/usr/bin/$name"
  gzip -9n <"$ferry/share/man/man1/${command##*/}.1" >"$root/usr/share/man/man1/$name.1.gz"
done
ln -sr "$ferry/share/doc/ferry" "$root/usr/share/doc"
ln -sr "$ferry/share/bash-completion/completions/ferry" "$root/usr/share/bash-completion/completions"
ln -sr "$ferry/share/zsh/site-functions/_ferry" "$root/usr/share/zsh/vendor-completions"
# pkg-config finds these by other paths, so they cannot use ${pcfiledir}.
# shellcheck disable=SC2016
sed -i 's|${pcfiledir}/\.\./\.\.|/usr/lib/ferry|; s|${pcfiledir}/\.\.|/usr/lib/ferry/lib|' "$ferry"/lib/pkgconfig/*
ln -sr "$ferry"/lib/pkgconfig/* "$pkgconfig"

for file in control postinst prerm; do
  sed "s/@VERSION@/$version/; s/@ARCHITECTURE@/$(dpkg --print-architecture)/; s/@MULTIARCH@/$multiarch/
    s/@GLIBC@/$(get_minimum_glibc)/; s/@SIZE@/$(du -sk "$root" | cut -f 1)/" \
    "$packaging/debian/$file" >"$root/DEBIAN/$file"
done
chmod +x "$root"/DEBIAN/{postinst,prerm}
dpkg-deb --root-owner-group -Zgzip -z6 --build "$root" "$dist"
