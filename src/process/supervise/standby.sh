# shellcheck shell=sh disable=SC2086,SC2154
trap '' HUP INT TERM
# The job may be able to write to the folders that come first in its PATH.
PATH=/usr/bin:/bin:$PATH last=
# Nothing is ever sent. The pipe ends when its writer dies.
read -r _

# A process may start another before it is killed, and a dead one may stay listed.
until found=$(grep -ls "^Max file locks  *$mark " /proc/[0-9]*/limits); [ "$found" = "$last" ]; do
    last=$found
    processes=$(echo "$found" | cut -d/ -f3)
    # All stop first, or a shell would go on to its next line when its child died.
    kill -s STOP $processes
    kill -s KILL $processes
done

if [ -n "$note" ]; then
    mkdir "${note%/*/*}" "${note%/*}"
    : >"$note"
fi
