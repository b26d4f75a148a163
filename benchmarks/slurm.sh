#!/bin/bash
# Tries clusters/slurm.sbatch on a Slurm of two nodes that it starts on this machine's loopback.
# A search is cut by its time limit, requeues itself, and must end with an unbroken one's tables.
# It needs root, and Debian's slurmctld, slurmd, slurm-client and munge. Its argument is --nodes.
# Slurm resolves no address where 127.0.0.1 is the only one: `ip addr add 127.0.0.2/8 dev lo`.
set -euo pipefail
cd "$(dirname "$0")/.."
here=$(mktemp -d) && chmod 755 "$here"
export SLURM_CONF=$here/slurm.conf
cat >"$SLURM_CONF" <<END
ClusterName=trial
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$here/munge,cred_expire=10
StateSaveLocation=$here/state
SlurmdSpoolDir=$here/spool-%n
SlurmctldPidFile=$here/controller.pid
SlurmdPidFile=$here/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
GresTypes=gpu
NodeName=n1 NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 Port=17001 CPUs=1 RealMemory=8000
NodeName=n2 NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 Port=17002 CPUs=1 RealMemory=8000
PartitionName=all Nodes=n1,n2 Default=YES State=UP
END
# `ray start --address` would look up a route to the outside, so a node joins as in the tests.
export RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 JOIN
JOIN=$(python -c 'from benchmarks.local_cluster import NODE; print(NODE)')
cat >"$here/ray" <<END
#!/bin/bash
[[ \$* != *--address=* ]] || exec python -c "\$JOIN" 1 0
exec $(command -v ray) "\$@"
END
chmod +x "$here/ray" && PATH=$here:$PATH
daemons=()
trap 'kill "${daemons[@]}"; wait; rm -rf "$here"' EXIT
start() { "$@" >>"$here/daemons.log" 2>&1 & daemons+=($!); }
mungekey --create --keyfile "$here/key"
start munged --foreground --force --key-file "$here/key" --socket "$here/munge" \
    --pid-file "$here/munge.pid" --seed-file "$here/seed"
sleep 1
start slurmctld -D
start slurmd -D -N n1
start slurmd -D -N n2
sleep 3
sinfo || { cat "$here/daemons.log"; exit 1; }

search=(tune --preset demo --order 5 --trials 2 --confirm 1 --workers 1)
sed /--gpus-per-node=/d clusters/slurm.sbatch >"$here/job"
job=$(sbatch --parsable --nodes "${1:-1}" --cpus-per-task 1 --mem 4G \
    --output "$here/log" "$here/job" "${search[@]}" --results "$here/cut")
queued() { [ -n "$(squeue --noheader)" ]; }
SECONDS=0
while queued && ! compgen -G "$here/cut/stages/*/record.json" >/dev/null; do sleep 1; done
# The limit is brought near once a stage is stored, so that the cut falls inside the search.
scontrol update JobId="$job" TimeLimit=$((SECONDS / 60 + 3))
while queued && ! grep -q 'goes back into the queue' "$here/log"; do sleep 1; done
scontrol update JobId="$job" TimeLimit=60 || true
while queued; do sleep 2; done
grep -v ': read ' "$here/log"
grep -q 'goes back into the queue' "$here/log"
grep -q 'Found in the store: [1-9]' "$here/log"

# On one core, as the job was: more threads would add numbers up in another sequence.
RAY_ADDRESS=local SLURM_CPUS_ON_NODE=1 python -m olora_ray "${search[@]}" \
    --results "$here/unbroken" >/dev/null
python - "$here" <<'END'
import sys
from benchmarks.soak import differences
found = differences(f"{sys.argv[1]}/unbroken", f"{sys.argv[1]}/cut")
print(found or "The tables are those of an unbroken search.")
sys.exit(bool(found))
END
