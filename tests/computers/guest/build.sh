#!/bin/sh
# build.sh FOLDER: makes the guest's disk, kernel and key from Debian 12's packages, through this computer's own mirror.
set -eu
folder=$1
mkdir -p "$(dirname "$folder")"
work=$(mktemp -d "$folder.XXXXXX")
trap 'rm -rf "$work"' EXIT
root=$work/root made=$work/made
chmod 755 "$work" && mkdir "$made"

mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Codename: bookworm' | head -n 1)
packages='linux-image-cloud-amd64 systemd-sysv dbus dbus-user-session libpam-systemd openssh-server sudo cloud-init
  docker.io containerd containernetworking-plugins iptables podman uidmap slirp4netns busybox-static python3-venv'
mmdebstrap --quiet --variant=important --include="$(echo $packages)" --dpkgopt='path-exclude=/usr/share/locale/*' \
  bookworm "$root" "${mirror:?run apt-get update first}"

put() { mkdir -p "$(dirname "$root$1")" && cat > "$root$1"; }
echo guest | put /etc/hostname
echo '127.0.0.1 localhost guest' | put /etc/hosts
: | put /etc/resolv.conf
echo '/dev/vda / ext4 defaults 0 0' | put /etc/fstab
put /etc/systemd/network/wired.network <<END
[Match]
Name=e*

[Network]
Address=10.0.2.15/24
Gateway=10.0.2.2
END
# It asks no metadata address. Without `locale`, cloud-init fails on an image that has no locales.
put /etc/cloud/cloud.cfg.d/99-rig.cfg <<END
datasource_list: [NoCloud]
network: {config: disabled}
locale: false
END

# The tests' own way in lies apart from the keys that Nodeyard and cloud-init write.
ssh-keygen -q -t ed25519 -N '' -C rig -f "$made/key"
put /etc/ssh/rig/root < "$made/key.pub"
echo 'AuthorizedKeysFile .ssh/authorized_keys /etc/ssh/rig/%u' | put /etc/ssh/sshd_config.d/rig.conf
: | put /var/lib/systemd/linger/root

# An emulated processor has none to spare.
systemctl="chroot $root systemctl --quiet"
$systemctl enable systemd-networkd
$systemctl disable docker docker.socket containerd cron podman podman.socket podman-restart podman-auto-update \
  podman-auto-update.timer apt-daily.timer apt-daily-upgrade.timer e2scrub_reap
$systemctl mask systemd-networkd-wait-online

cp "$root"/boot/vmlinuz-* "$made/kernel"
cp "$root"/boot/initrd.img-* "$made/initrd"
mke2fs -q -t ext4 -d "$root" "$made/disk" 16G
rm -rf "$folder" && mv "$made" "$folder"
