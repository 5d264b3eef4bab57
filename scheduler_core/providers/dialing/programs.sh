# Runs in the machine, after the lines with which programs.py sets its variables. It starts a program once for each
# try, apart from this login, and reports on it:
#   nodeyard-output STATUS START SIZE
# STATUS is unstarted, running, interrupted or an exit code. Its output from START follows in base64, then nodeyard-end.
login_path=$PATH
PATH=$PATH:/usr/bin:/bin
home=$HOME/.nodeyard/$machine
folder=$home/$program
# A link is made whole or not at all, and renaming one needs no free disk. It names the process that waits for the program.
mark=$folder/try.$run.$try

install_env() {
  line="[ ! -r \"\$HOME/.nodeyard/$machine/env\" ] || . \"\$HOME/.nodeyard/$machine/env\""
  for file in $profiles; do
    file=$HOME/$file
    [ -e "$file" ] || [ "$file" != "$HOME/.bash_profile" ] || continue # a new one would hide .profile
    # By a rename, so that neither a full disk nor a second worker spoils it. The copy has its mode.
    file=$(readlink -f "$file") && : >>"$file" && cp -p "$file" "$file.$$" && before=$(cat "$file.$$") || return
    case $before in *"$line"*) rm -f "$file.$$"; continue ;; esac
    # At the top, since most return early unless someone is typing.
    printf '%s\n%s\n' "$line" "$before" >"$file.$$" && mv -f "$file.$$" "$file" || return
  done
  umask 077
  [ -z "$sshd_env" ] || { mkdir -p "$HOME/.ssh" && printf %s "$sshd_env" >>"$HOME/.ssh/environment"; } || return
  printf %s "$env" >"$home/env.$$" && mv -f "$home/env.$$" "$home/env"
}

# After a restart the number may be another process's, so its arguments must name the folder too.
lives() {
  case $({ tr '\0' ' ' <"/proc/$1/cmdline" || ps -ww -o args= -p "$1"; } 2>/dev/null) in *"$folder"*) ;; *) false ;; esac
}

# In this order, a program that ends meanwhile is not taken for interrupted.
status() {
  otherwise=unstarted
  [ ! -L "$mark" ] || otherwise=interrupted
  for one in "$folder"/try.*; do
    [ -L "$one" ] && lives "$(readlink "$one")" && echo running && return
  done
  for one in "$folder/exit.$run".*; do
    [ -L "$one" ] && echo "${one##*.}" && return
  done
  echo $otherwise
}

# A shutdown signals the program a moment before this process, and that must not pass for the program's own end.
waiter='
  ln -s $$ "$2" 2>/dev/null || exit
  for one in "$1/exit.$3".*; do [ ! -L "$one" ] || exec rm -f "$2"; done
  folder=$1 mark=$2 run=$3 path=$4
  shift 4
  PATH=$path "$@"
  code=$?
  [ $code -le 128 ] || sleep 1
  mv -f "$mark" "$folder/exit.$run.$code"
'
with_env='[ ! -r "$1/env" ] || . "$1/env"; shift; exec "$@"'

start() {
  printf %s "$text" >"$folder/text.$$" && chmod 700 "$folder/text.$$" && mv -f "$folder/text.$$" "$folder/text" || return
  if [ "$program" = command ]; then
    # As if typed after a login. Without a terminal, Python would hold its output back.
    export PYTHONUNBUFFERED="${PYTHONUNBUFFERED-1}"
    # At the first level Ubuntu's .bash_logout clears the console, and under `set -e` its failure becomes the exit code.
    export SHLVL=2
    set -- /bin/sh -c "$with_env" sh "$home" "$(command -v bash || echo /bin/sh)" -l "$folder/text"
  else
    # As a cloud would run it: as root, once the image has set itself up.
    set -- /bin/sh -c "cloud-init status --wait >/dev/null 2>&1; $with_env" sh "$home" \
      /bin/sh -c "$run_at_home" sh "$folder/text"
    [ "$(id -u)" = 0 ] || set -- sudo -n -H "$@"
  fi
  if setsid=$(command -v setsid); then
    # The second forks, where & would have the program ignore SIGINT. The third keeps its `kill 0` from the waiter.
    "$setsid" "$setsid" /bin/sh -c "$waiter" sh "$folder" "$mark" "$run" "$login_path" "$setsid" "$@"
  else
    nohup /bin/sh -c "$waiter" sh "$folder" "$mark" "$run" "$login_path" "$@" &
  fi </dev/null >>"$folder/log" 2>&1
  for _ in 1 2 3 4 5 6 7 8 9 10; do
    [ "$(status)" = unstarted ] || return 0
    sleep 0.1
  done
  return 1 # it may yet begin, so there is no report
}

cd || exit
if [ "$may_start" ]; then
  command -v base64 >/dev/null && mkdir -p "$folder" && chmod 700 "$home" || exit
  [ -z "$env" ] || [ -e "$home/env" ] || (install_env) || exit
  [ -z "$text" ] || [ "$(status)" != unstarted ] || start || exit
fi
now=$(status) size=0
[ ! -f "$folder/log" ] || size=$(($(wc -c <"$folder/log")))
[ "$offset" -le $size ] || offset=0
[ $((size - offset)) -ge "$most_bytes" ] || most_bytes=$((size - offset))
printf '\nnodeyard-output %s %s %s\n' "$now" "$offset" $size
[ "$most_bytes" = 0 ] || tail -c +$((offset + 1)) "$folder/log" 2>/dev/null | head -c "$most_bytes" | base64 || exit
echo nodeyard-end
