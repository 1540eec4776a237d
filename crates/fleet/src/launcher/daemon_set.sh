#!/bin/sh
# A pod of the DaemonSet. Arguments: the source's address and port, both as one word, the program's SHA-256, and the
# seconds to live. Whatever fails, the pod stays, so that `kubectl exec` can start an agent in it.
program=/tmp/railcheck-agent
fetch() {
    # shellcheck disable=SC2016 # bash expands them.
    bash -c 'exec 3<> "/dev/tcp/$1/$2" && echo "$RAILCHECK_RUN_KEY" >&3 && cat <&3' bash "$1" "$2" ||
        echo "$RAILCHECK_RUN_KEY" | nc "$1" "$2"
}
umask 077
fetch "$1" "$2" > $program && echo "$4  $program" | sha256sum -c && chmod 700 $program && $program pod-door "$3" &
sleep "$5"
