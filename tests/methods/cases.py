"""Settings under which each method does all that it can, on a tiny model."""

from importlib.util import find_spec

from olora_ray.methods import METHODS
from olora_ray.testing import tiny
from olora_ray.testing.contract import Case

_OWN = {
    "olora": {"lambda1": 0.5, "lambda2": 0.01},
    "replay": {"replay_share": 0.3},
    "ewc": {"lambda1": 10.0, "fisher_rows": 5},
    "lwf": {"lambda1": 0.5},
    "l2p": {"learning_rate": 0.1, "prompt_length": 2, "pool_size": 4, "top_k": 2},
    "lfpt5": {"learning_rate": 0.1, "prompt_length": 4, "lambda1": 0.01, "replay_share": 0.2},
    "progprompt": {"learning_rate": 0.1, "prompt_length": 4},
    "adapterfusion": {"reduction": 2, "fusion_rate": 0.001},
    "i2i": {"reduction": 2, "fusion_rate": 0.001},
    "mov": {"learning_rate": 0.1, "experts": 3},
    "molora": {"experts": 3},
    "remembering": {"router_rank": 2, "capacity": 1, "memory_rows": 4},
    "hipporag": {
        "memory_rows": 5,
        "replay_share": 0.3,
        "retrieval": "graph" if find_spec("scipy") else "nearest",
    },
}
CASES = {name: _OWN.get(name, {}) for name in METHODS} | {
    f"{name}-full": _OWN.get(name, {}) | {"trainable": "full", "learning_rate": 0.003}
    for name, about in METHODS.items()
    if "trainable" in about.uses
}
WITH_STATISTICS = {
    "olora-kfac": {"constraint": "kfac", "lambda1": 10.0},
    "olora-nullspace": {"projection": "nullspace", "energy": 0.7, "lambda1": 0.5},
    "olora-inflora": {"projection": "inflora", "energy": 0.7, "learning_rate": 0.03},
    "olora-random": {"projection": "random", "energy": 0.7},
}
CASES |= WITH_STATISTICS


def method_of(case):
    return case.partition("-")[0]


def stage(case, position=1, **settings):
    return tiny.stage(position, **CASES[case] | settings)


def short_stream(new_engine, case, **settings):
    method = method_of(case)
    return Case(method, CASES[case]).short_stream(new_engine(method=method), **settings)
