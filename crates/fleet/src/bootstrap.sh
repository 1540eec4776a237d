#!/bin/sh
# Finds or installs the agent, and runs it. Arguments: system, file name, size in bytes, folder, railcheck's
# command, and "again" if the copy there has failed to start.
# It is sent as one line inside single quotes, to a login shell that may be csh or fish. So each statement stands on
# one line, and there is no single quote, backslash or exclamation mark.
say() { echo; echo "@railcheck@ $*"; }
say shell
[ "$(uname -sm)" = "${1%%-*} ${1#*-}" ] || { say system "$(uname -sm)"; exit; }
umask 077
whole() { [ -f "$d/$2" ] && [ "$(wc -c < "$d/$2")" -eq "$3" ]; }
usable() { whole "$@" || { mkdir -p "$d" 2> /dev/null && [ -w "$d" ]; }; }
d=${RAILCHECK_HOME:+$RAILCHECK_HOME/agents}
d=${4:-${d:-${XDG_CACHE_HOME:-$HOME/.cache}/railcheck}}
run() { [ -x "$d/$2" ] || { say noexec "$d"; exit; }; "$d/$2" "$5"; say exited $?; exit; }
# The usual case, in which each further process would show in the time of a large run.
[ -z "$6" ] && whole "$@" && run "$@"
# Compute nodes often have no home. Anyone can make a folder in /tmp, so that one has to be our own.
spare=${TMPDIR:-/tmp}/railcheck-$(id -u)
owned() { [ -n "$(find "$d" -prune -type d -user "$(id -u)" -perm 700 2> /dev/null)" ]; }
usable "$@" || { first=$d; d=$spare; [ -z "$4" ] && usable "$@" && owned; } || { say unwritable "$first"; exit; }
# Many nodes may share the folder. Each writes a file of its own and links it into place, which never replaces
# a copy that another node is running.
t=$d/part-$(uname -n)-$$
# The rest of the stream is read even when the disk is full, so that the reason can be told.
receive() { say send; head -c "$3" | { cat > "$t"; cat > /dev/null; }; [ "$(wc -c < "$t")" -eq "$3" ] && chmod 700 "$t"; }
place() { ln "$t" "$d/$2" 2> /dev/null || whole "$@" || mv -f "$t" "$d/$2"; }
prune() { rm -f "$t"; find "$d" -maxdepth 1 -type f -name "railcheck-agent-*" -atime +30 -exec rm -f {} + 2> /dev/null; }
# A copy that is the same stays, since the fault is then that of this node.
[ -z "$6" ] || { receive "$@" && { cmp -s "$t" "$d/$2" || mv -f "$t" "$d/$2"; }; prune; }
# The coordinator answers once another node has had the chance to put it there.
whole "$@" || { say missing; read -r _; }
whole "$@" || { receive "$@" && place "$@"; prune; }
whole "$@" || { say unwritable "$d"; exit; }
run "$@"
