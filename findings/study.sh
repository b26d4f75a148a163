#!/bin/sh
# The study of docs/results/findings.md. Every flag goes to each of its commands:
#
#     sh findings/study.sh --preset small --groups 2
#
# The commands share one store, so a stage is trained once, and a second call resumes the first.
set -eu
here=$(dirname "$0")

# The searches choose a weight for each kind. The plans hold those that they chose for t5-small.
python -m olora_ray.tune --order 5 --study constraints5 --space constraints --trials 5 --confirm 1 \
    --set matrix=diagonal "$@"
python -m olora_ray.tune --order 5 --study energy5 --space "$here/spaces/energy.yaml" --trials 3 \
    --confirm 0 --cells least --set matrix=diagonal "$@"
python -m olora_ray.ablate "$here/plans/orders.yaml" --order 4 5 6 --study orders "$@"
python -m olora_ray.ablate "$here/plans/ceiling.yaml" --study ceiling "$@"

# A sweep chooses nothing, so it needs next to no validation rows.
for plan in lambda1 controls lambda2 rank penalty; do
    python -m olora_ray.ablate "$plan" --study "$plan" --tasks dbpedia,amazon,agnews \
        --set validation_rows=20 "$@"
done
python -m olora_ray.tune --order 5 --study order5 --set matrix=diagonal "$@"
