#!/bin/bash
# Seconds and peak memory to count and to sample spaces of 10^7 and 10^12 combinations: space_bench.sh TUNER
set -euo pipefail
tuner=$(realpath "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
"$tuner" new big >/dev/null 2>&1

# measure AXES REQUIREMENT
measure() {
  {
    printf 'name = "big_cpu"\nop = "big"\nbackend = "cpu"\nsource = "kernel.cpp"\nrequire = ["%s"]\n[axes]\n' "$2"
    for axis in $(seq "$1"); do echo "A$axis = [1, 2, 3, 5, 7, 11, 13, 17, 19, 23]"; done
    printf '[[step]]\nkernel = "row_sum"\ngrid = [1]\nargs = ["x", "y", "M", "K", "A1"]\n'
  } >big/cpu/family.toml
  echo "10^$1 with $2"
  for action in --count --sample=1000; do
    python3 -c 'import resource, subprocess, sys
lines = subprocess.check_output(sys.argv[1:], text=True).split()
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"  {sys.argv[-1]}: {lines[0] if len(lines) == 1 else len(lines)}", end=" ")
print(f"in {used.ru_utime + used.ru_stime:.2f} s and {used.ru_maxrss / 1024:.0f} MB")' \
      "$tuner" variants --kernels big --op big --shape 8x8 --arch cpu "$action"
  done
}

measure 7 "A1 * A2 * A3 * A4 * A5 * A6 * A7 <= 4096"
measure 7 "(A7 * A1 + A6 * A2 + A5 * A3 + A4) % 3 == 0"
measure 7 "(A7 + A6 + A5 + A4 + A3 + A2 + A1) % 3 == 0"
measure 12 "A1 * A2 * A3 * A4 * A5 * A6 <= 64 and A7 + A8 + A9 == A10 + A11 + A12"
measure 12 "(A12 + A11 + A10 + A9 + A8 + A7 + A6 + A5 + A4 + A3 + A2 + A1) % 3 == 0"
