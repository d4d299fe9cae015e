#!/usr/bin/env bash
# Runs one job on a Ray cluster made of a Slurm allocation. With tdray's environment active:
#   sbatch jobs/slurm.sh job.toml --out /shared/runs/first
# The arguments are those of `tdray run`. A requeued or resubmitted job does only what is missing.
# For GPUs, add --gpus-per-node=N to sbatch.
#SBATCH --job-name=tdray
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --mem-per-cpu=2G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --signal=B:TERM@60
set -euo pipefail

# The token keeps the machines' other users out. srun passes it on in the environment.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=
scratch=$(mktemp -d /tmp/tdray.XXXXXX) # short, since Ray's socket paths must stay under 107 bytes
port=$((20000 + SLURM_JOB_ID % 10000))
address=$SLURMD_NODENAME:$port

# Not `ray stop`, which would also end your other jobs on these nodes.
started=()
trap 'kill "${started[@]}" 2>/dev/null || true; wait; rm -rf "$scratch"' EXIT

# Ray would count the whole node's cores and memory, and use ports that a neighbour may hold.
node=(ray start --block --num-cpus="$SLURM_CPUS_PER_TASK" --object-store-memory=$((2 << 30))
    --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0)
export RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S=0

# Without this file in its HOME, a Ray head probes the cloud providers' metadata addresses.
echo '{}' >"$scratch/ray_bootstrap_config.yaml"
user_base=$(python -m site --user-base || true)
PYTHONUSERBASE=$user_base HOME=$scratch "${node[@]}" --head --port="$port" \
    --include-dashboard=false --temp-dir="$scratch/ray" &
head=$!
started+=("$head")
until ray health-check --address="$address" 2>/dev/null; do
    kill -0 "$head" # ends the job if the head has died
    sleep 1
done

# The run starts on the head's cores, and takes each of these nodes as it joins.
others=$((SLURM_JOB_NUM_NODES - 1))
if ((others)); then
    srun --nodes="$others" --ntasks="$others" --cpus-per-task="$SLURM_CPUS_PER_TASK" \
        --exclude="$SLURMD_NODENAME" --kill-on-bad-exit=0 "${node[@]}" --address="$address" &
    started+=("$!")
fi

tdray run "$@" --address "$address" &
driver=$!
# A minute before the time limit: the driver commits what it holds.
trap 'kill "$driver"; wait "$driver"' TERM
wait "$driver"
