#!/usr/bin/env bash
# One shard of a sweep for each task of a Slurm job array, each into a book of its own.
#   sbatch --array=0-7 --gpus-per-task=1 scripts/sweep.sbatch FOLDER --op mxfp4_gemm --suite leaderboard
#   tuner merge tilebook.db FOLDER/shard-*.db
# Submit it again, with the same array, to finish what a time limit or a failure cut short.
# TUNER names the program, if it is not build/bin/tuner below the folder that the job is submitted from.
#SBATCH --job-name=tilebook
#SBATCH --ntasks=1
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail
if [ $# -lt 2 ] || [[ $1 == -* ]]; then
  echo "usage: sbatch --array=0-N scripts/sweep.sbatch FOLDER SWEEP-OPTIONS..." >&2
  exit 2
fi
folder=$1
shift
mkdir -p "$folder"
# The tuner takes the shell's place, so that Slurm's SIGTERM makes it commit.
exec "${TUNER:-build/bin/tuner}" sweep --shard slurm --db "$folder/shard-${SLURM_ARRAY_TASK_ID:-0}.db" "$@"
