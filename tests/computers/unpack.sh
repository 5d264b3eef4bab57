#!/bin/sh
# unpack.sh FOLDER PACKAGE...: unpacks Debian's packages, and what this computer lacks for them. Installs nothing.
set -eu
folder=$1
shift
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
mkdir -p "$work/lists/partial" "$work/archives/partial" "$(dirname "$folder")"

apt="apt-get --quiet --quiet -o Dir::State::Lists=$work/lists -o Dir::Cache=$work -o Debug::NoLocking=true"
$apt update
$apt install --download-only --reinstall --no-install-recommends "$@"
# Everything goes below usr/, as on the computer itself.
for name in bin lib sbin; do mkdir -p "$work/root/usr/$name" && ln -s "usr/$name" "$work/root/$name"; done
for package in "$work"/archives/*.deb; do
  dpkg-deb --fsys-tarfile "$package" | tar --extract --keep-directory-symlink --directory "$work/root"
done
mv "$work/root" "$folder"
