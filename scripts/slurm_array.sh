#!/usr/bin/env bash
# Scan as a Slurm job array, then merge the shards.
#
#   scripts/slurm_array.sh SHARDS OUT [OPTIONS OF gwaskpsi scan]
#   scripts/slurm_array.sh 20 results --bfile panel --genes genes.gff3 --pheno traits.tsv --trait all
#
# Run it where `gwaskpsi` is on the PATH. If tasks were killed at their time limit, run it again: it resumes.
# Edit the resources below, or set SBATCH_PARTITION, SBATCH_ACCOUNT, SBATCH_TIMELIMIT and the like.
#
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=2
#SBATCH --mem=8G
#SBATCH --time=02:00:00
set -euo pipefail

case ${1:-} in
shard)
    exec gwaskpsi scan --shard "$SLURM_ARRAY_TASK_ID/$2" --out "$3" "${@:4}"
    ;;
merge)
    exec gwaskpsi merge "$2"
    ;;
esac

if (($# < 3)) || [[ ! $1 =~ ^[1-9][0-9]*$ ]]; then
    echo "usage: $0 SHARDS OUT [OPTIONS OF gwaskpsi scan]" >&2
    exit 2
fi
shards=$1 out=$2
logs=$out/.logs
mkdir -p "$logs"

# The merge runs however the shards end: if any is unfinished, its log names them.
array=$(sbatch --parsable --job-name=gwaskpsi --array="1-$shards" --output="$logs/shard-%a.log" "$0" shard "$@")
merge=$(sbatch --parsable --job-name=gwaskpsi-merge --dependency="afterany:${array%%;*}" \
    --output="$logs/merge.log" "$0" merge "$out")
echo "Submitted shards as job $array and their merge as job $merge. Logs: $logs"
