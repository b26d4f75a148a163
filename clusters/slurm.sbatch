#!/bin/bash
# One olora-ray command on one or several nodes. It stops before the time limit and requeues
# itself. Submit it from an environment that has olora-ray; see docs/guides/clusters.md.
#
#     sbatch clusters/slurm.sbatch tune --order 5
#     sbatch --nodes 2 --gpus-per-node 4 clusters/slurm.sbatch tune --order 4 5 6
#
#SBATCH --job-name=olora-ray
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=48G
#SBATCH --time=4:00:00
#SBATCH --signal=B:USR1@180
#SBATCH --requeue
#SBATCH --open-mode=append
set -uo pipefail

# Compute nodes often have no network. `olora-ray fetch` has filled the caches.
export HF_HUB_OFFLINE=${HF_HUB_OFFLINE:-1} RAY_USAGE_STATS_ENABLED=0 RAY_ADDRESS=local

start_ray_on_every_node() {
    local head port client_port
    head=$(scontrol show node "$SLURMD_NODENAME" | grep -oP 'NodeAddr=\K\S+')
    read -r port client_port < <(python -c 'import socket
print(*(s.getsockname()[1] for s in [socket.create_server(("", 0)) for _ in range(2)]))')
    # With a token and free ports of its own, it keeps apart from other jobs on these nodes.
    RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
    export RAY_AUTH_MODE=token RAY_AUTH_TOKEN RAY_ADDRESS=$head:$port
    export RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S=0  # Or the nodes bill for 30 seconds more.
    local step=(srun --overlap --cpus-per-task="$SLURM_CPUS_PER_TASK")
    local node=(ray start --block --num-cpus="$SLURM_CPUS_PER_TASK" --min-worker-port=0
        --max-worker-port=0 --dashboard-agent-listen-port=0)

    "${step[@]}" --nodes=1 --ntasks=1 --nodelist="$SLURMD_NODENAME" "${node[@]}" --head \
        --node-ip-address="$head" --port="$port" --include-dashboard=false \
        --ray-client-server-port="$client_port" --temp-dir="/tmp/ray-$SLURM_JOB_ID" >/dev/null &
    wait_for_nodes 1 || return
    local others=$((SLURM_JOB_NUM_NODES - 1))
    "${step[@]}" --nodes=$others --ntasks=$others --exclude="$SLURMD_NODENAME" "${node[@]}" \
        --address="$RAY_ADDRESS" >/dev/null &
    wait_for_nodes "$SLURM_JOB_NUM_NODES"
}

# The srun that was started last has to stay up meanwhile.
wait_for_nodes() {
    timeout 600 python - "$1" $! <<'END' && return
import contextlib, os, sys, time, ray
while not ray.is_initialized() or sum(node["Alive"] for node in ray.nodes()) < int(sys.argv[1]):
    time.sleep(1)
    if not os.path.exists(f"/proc/{sys.argv[2]}"):
        sys.exit(1)
    with contextlib.suppress(ConnectionError):
        ray.init(ignore_reinit_error=True, logging_level="CRITICAL")
END
    echo "error: Ray did not come up on $1 node(s). See that they reach $RAY_ADDRESS." >&2
    return 1
}

out_of_time=false command=
trap 'out_of_time=true; [ -z "$command" ] || kill "$command"' USR1

if ((SLURM_JOB_NUM_NODES > 1)); then
    start_ray_on_every_node || exit 1
fi
status=130
if ! $out_of_time; then
    python -m olora_ray "$@" &
    command=$!
    wait $command
    status=$?
    if $out_of_time; then  # The signal has cut the first wait short.
        wait $command
        status=$?
    fi
fi

# 130 is a clean stop. 143 is one before the command had begun any work.
if $out_of_time && ((status == 130 || status == 143)); then
    if ((${SLURM_RESTART_COUNT:-0} < ${OLORA_RAY_MAX_REQUEUES:-50})); then
        echo "The time limit is near. Job $SLURM_JOB_ID goes back into the queue."
        scontrol requeue "$SLURM_JOB_ID"
    else
        echo "error: still unfinished after ${SLURM_RESTART_COUNT:-0} requeues. A stage may need" \
            "more than --time. Submit it again to go on." >&2
    fi
fi
exit $status
