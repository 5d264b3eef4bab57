# A machine's first process, in any image that has a POSIX shell: it brings up sshd and runs the start-up script once.
# What it prints is the machine's log. script_log.py reads the lines that start with "nodeyard:".
ours=/.nodeyard
run=/var/run/nodeyard
state=/root/.nodeyard/$NODEYARD_MACHINE
export HOME=/root USER=root LOGNAME=root
# GKE mounts NVIDIA's driver here and tells no program of it. CUDA's images stopped looking there with 12.8.1.
driver=/usr/local/nvidia
[ -d $driver/bin ] && export PATH="$PATH:$driver/bin"
[ -d $driver/lib64 ] && export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$driver/lib64"

fail() {
    echo "$1" | tee /dev/termination-log
    exit 1
}

shut_down() {
    # Only the first process is told to stop, and the others end with it, so give them their time.
    kill -TERM -1 2>/dev/null
    while sleep 1 && kill -0 -1 2>/dev/null; do :; done
    exit 143
}

has() { command -v "$1" >/dev/null 2>&1; }

install_sshd() {
    if has apt-get; then
        apt-get update # one broken list of many is no reason to give up
        DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends openssh-server
    elif has apk; then
        apk add --no-cache openssh-server openssh-sftp-server
    else
        for manager in dnf microdnf tdnf yum zypper; do
            has $manager && { $manager install -y openssh-server; return; }
        done
        echo "it has no package manager that is known here"
    fi
}

why_not_installed() {
    # With no way to its mirror, apt ends by saying only that there is no such package.
    grep -m 1 'Failed to fetch' $run/install.log
    tail -n 3 $run/install.log
}

add_user() {
    grep -q "^${1%%:*}:" /etc/passwd 2>/dev/null || echo "$1" >>/etc/passwd
}

prepare() {
    PATH=$PATH:/usr/local/sbin:/usr/sbin:/sbin
    has sshd || install_sshd >$run/install.log 2>&1
    has sshd || fail "The image has no sshd, and none could be installed: $(why_not_installed)"
    command -v sshd >$run/program
    add_user root:x:0:0:root:/root:/bin/sh
    add_user sshd:x:22:22:sshd:/var/empty:/bin/false
    sed -i 's/^root:!/root:*/' /etc/shadow 2>/dev/null # a locked account refuses keys too
    if [ -d $driver/lib64 ] && [ -d /etc/ld.so.conf.d ]; then # some programs read only the cache
        echo $driver/lib64 >/etc/ld.so.conf.d/zz-nodeyard.conf && ldconfig 2>/dev/null
    fi
    mkdir -p /run/sshd /var/empty/sshd
}

configure() {
    # Logins get the image's environment. Profiles reset PATH, so it is set once more after them.
    variables=$(env | grep -E '^[A-Za-z_][A-Za-z0-9_]*=[^"\\]*$' | grep -Ev '^(PWD|OLDPWD|SHLVL|SHELL|TERM|_)=')
    echo "export PATH='$PATH'" >/etc/profile.d/zz-nodeyard.sh
    cat >$run/sshd_config <<END
HostKey $ours/host_key
AuthorizedKeysFile $ours/authorized_keys
AuthenticationMethods publickey
PermitRootLogin prohibit-password
AllowUsers root
StrictModes no
PermitUserEnvironment yes
AllowTcpForwarding yes
AcceptEnv LANG LC_* COLORTERM
ClientAliveInterval 60
PidFile none
Subsystem sftp internal-sftp
SetEnv $(printf '%s\n' "$variables" | sed 's/.*/"&"/' | tr '\n' ' ')
END
    "$sshd" -t -f $run/sshd_config 2>/dev/null || sed -i '/^SetEnv/d' $run/sshd_config # before OpenSSH 7.8
    problem=$("$sshd" -t -f $run/sshd_config 2>&1) || fail "The image's sshd does not start: $problem"
}

run_script() {
    if [ -e "$state/log" ]; then
        tail -n 900 "$state/log"
    else
        : >"$state/log"
        echo "nodeyard: the start-up script is running"
        # Through a file, so that what the script leaves running cannot print after the last line below.
        $ours/startup-script </dev/null >>"$state/log" 2>&1 &
        script=$!
        tail -n +1 -f "$state/log" &
        follower=$!
        wait $script
        echo $? >"$state/exit"
        sleep 2 # tail looks once a second
        kill $follower
        wait $follower 2>/dev/null
    fi
    printf '\nnodeyard: the start-up script ended: %s\n' "$(cat "$state/exit" 2>/dev/null || echo interrupted)"
}

show_notices() {
    shown=
    while sleep 1; do
        notice=
        [ -e "$NODEYARD_NOTICE" ] && read -r notice <"$NODEYARD_NOTICE"
        [ "$notice" = "$shown" ] && continue
        shown=$notice
        # Each by itself, since a terminal that nobody reads would hold up the others.
        for terminal in /dev/pts/[0-9]*; do
            [ -c "$terminal" ] &&
                printf '\r\n\aNodeyard: %s\r\n' "${notice:-The notice is withdrawn, and this machine runs on.}" >"$terminal" &
        done
    done 2>/dev/null
}

trap shut_down TERM
mkdir -p $run "$state" /etc/profile.d && cd /root || fail "The machine's disk cannot be written to."
(prepare) &
wait $! || exit
sshd=$(cat $run/program)
configure
show_notices &
[ -e $ours/startup-script ] && run_script &
# If it is killed, by a user or for want of memory, that must not lock everyone out.
while :; do
    { "$sshd" -D -f $run/sshd_config -E $run/sshd.log; sleep 1; } &
    wait $!
done
