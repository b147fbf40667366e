#!/bin/bash
# Runs the shell blocks of docs/tutorial.md, word for word, in the current folder: run_tutorial.sh FOLDER_WITH_TUNER
set -eu
tutorial=$(dirname "$(realpath "$0")")/../../../docs/tutorial.md
PATH=$(realpath "$1"):$PATH bash -eux -c "$(sed -n '/^```sh$/,/^```$/{/^```/!p}' "$tutorial")"
