#!/bin/sh
# For `railcheck watch --notify`: drains the nodes of a bad incident in Slurm, but never more than MOST in all.
# A person resumes them. It needs jq.
set -eu
MOST=${MOST:-4}

incident=$(cat)
field() { printf '%s\n' "$incident" | jq -r "$1"; }

[ "$(field .event)" != closed ] || exit 0
# A fault of a path, and one that is only suspected, convicts no node.
nodes=$(field '[.findings[] | select(.verdict == "bad" and .certainty == "shown" and .subject.peer == null)
    | .subject.node | strings] | unique | .[]')
[ -n "$nodes" ] || exit 0

drained=$(sinfo --noheader --Node --states=drain --format='%N %E' | awk '$2 == "railcheck:" { print $1 }')
total=$(printf '%s\n%s\n' "$drained" "$nodes" | sort -u | grep -c .)
if [ "$total" -gt "$MOST" ]; then
    echo "draining nothing: that would make $total nodes, and the limit is $MOST" >&2
    exit 1
fi
scontrol update nodename="$(printf '%s\n' "$nodes" | paste -sd,)" state=drain reason="railcheck: $(field '.rule + " " + .id')"
