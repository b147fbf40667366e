#!/bin/bash
# On the first device: a search at a tenth of the space against a full sweep.
#
# usage: gpu_search.sh TUNER_OR_PREFIX [OP SHAPE NEIGHBOUR...]
set -euo pipefail
root=$(realpath "$(dirname "$0")/../..")
tuner=$(realpath "$1")
[ -d "$tuner" ] && tuner=$tuner/bin/tuner
shift
[ $# -gt 0 ] || set -- mxfp4_gemm 16x2112x7168 8x2112x7168 32x2112x7168
op=$1 shape=$2
shift 2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

failed=0
# Shows the end of a step's output, and all of it if it fails.
step() {
  local title=$1 lines=$2 start=$SECONDS
  shift 2
  if "$@" >log 2>&1; then
    echo "== $title: passed in $((SECONDS - start)) s" && tail -n "$lines" log
  else
    echo "== $title: FAILED" && tail -n 40 log
    failed=1
  fi
}
query() { python3 -W ignore -c 'import sqlite3, sys; print(sqlite3.connect("search.db").execute(sys.argv[1], sys.argv[2:]).fetchone()[0])' "$@"; }
sweep() { "$tuner" sweep --kernels "$root/examples" "$@"; }

size=$("$tuner" variants --kernels "$root/examples" --op "$op" --shape "$shape" --count)
budget=$(((size + 9) / 10))
step neighbours 0 sweep --db search.db --op "$op" --shape "$@"
step "$budget of $size variants" 3 sweep --db search.db --op "$op" --shape "$shape" --budget "$budget"
found=$(query "SELECT family || ':' || params FROM winners WHERE shape = ? ORDER BY time_us" "$shape")
# The full sweep's final times the search's winner in turn with the best of all, so the two times compare.
step "all $size variants" 3 sweep --db search.db --op "$op" --shape "$shape"
ratio=$(query "SELECT round((SELECT time_us FROM results WHERE shape = ?1 AND latest AND family || ':' || params = ?2) / min(time_us), 4)
               FROM results WHERE shape = ?1 AND latest AND stage = 'final' AND role = 'candidate'" "$shape" "$found")
echo "The search's winner takes $ratio times the full sweep's fastest (target: 1.02). $SECONDS s in all."
exit $failed
