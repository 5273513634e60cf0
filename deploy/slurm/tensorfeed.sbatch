#!/usr/bin/env bash
# Runs a trainer with a service of its own: a dispatcher beside it, and a worker for each of the job's tasks.
# Usage, in a project that has tensorfeed installed: sbatch tensorfeed.sbatch node train.mjs
#SBATCH --job-name=tensorfeed
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --no-kill
set -euo pipefail

if (($# == 0)); then
  echo "Expected the trainer's command, as in: sbatch tensorfeed.sbatch node train.mjs" >&2
  exit 2
fi

PATH="$PWD/node_modules/.bin:$PATH"
host="${TENSORFEED_HOST:-0.0.0.0}"

# In the environment, which other users cannot read, as they can a command line.
if [[ -z "${TENSORFEED_TOKEN:-}${TENSORFEED_TOKEN_FILE:-}" ]]; then
  TENSORFEED_TOKEN="$(node -p 'require("node:crypto").randomBytes(32).toString("hex")')"
  export TENSORFEED_TOKEN
fi

servers=()
trap 'kill "${servers[@]}" 2>/dev/null || true; wait' EXIT

# Each server takes any free port, so jobs can share a node. The dispatcher's first line ends with its address.
exec {announcement}< <(exec tensorfeed dispatcher --host "$host")
servers+=($!)
if ! read -r -u "$announcement" line; then
  echo 'The dispatcher did not start' >&2
  exit 1
fi
export TENSORFEED_DISPATCHER="${line##* }"

# --overlap leaves the nodes open to a trainer that calls srun itself. Neither a worker's death nor its node's may end
# the others, and a step does not inherit the job's --no-kill.
srun --overlap --no-kill --kill-on-bad-exit=0 --wait=0 --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" \
  tensorfeed worker --host "$host" &
servers+=($!)

"$@"
