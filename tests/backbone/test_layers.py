from types import SimpleNamespace

import numpy as np
import pytest
from torch import nn

from olora_ray.backbone.layers import blocks, family_names, projections
from olora_ray.testing import tiny


def test_all_linear_is_every_projection_but_the_head_unless_that_is_named_too():
    network = tiny.network()
    assert family_names(network, ["all-linear", "q"]) == ("k", "o", "q", "v", "wi", "wo")
    assert "lm_head" in family_names(network, ["all-linear", "lm_head"])


def test_all_linear_tells_a_projection_from_a_head_or_a_block_of_the_same_name():
    def block(**layers):
        return nn.ModuleDict(layers)

    network = block(
        body=block(dense=nn.Linear(2, 2), out=block(out=nn.Linear(2, 2))),
        head=block(dense=nn.Linear(2, 2)),
    )
    network.config, network.get_output_embeddings = SimpleNamespace(), lambda: network.head.dense
    names = family_names(network, ["all-linear"])
    assert names == ("body.dense", "out.out")
    assert list(projections(network, names)) == ["body.dense", "body.out.out"]


@pytest.mark.parametrize("seed", range(20))
def test_q_and_v_reach_every_block_of_any_mixture_and_no_other_projection(seed):
    kinds = [("q_proj", "v_proj"), ("in_proj",), ("in_proj_qkv",), ("qkv_proj",), ("linear_x",)]
    chosen = [kinds[n] for n in np.random.default_rng(seed).integers(len(kinds), size=4)]
    layers = [nn.ModuleDict({n: nn.Linear(1, 1) for n in (*kind, "up_proj")}) for kind in chosen]
    network = nn.ModuleDict({"layers": nn.ModuleList(layers)})
    found = blocks(projections(network, family_names(network, ["q", "v"])))
    assert found == {
        f"layers.{n}": [f"layers.{n}.{name}" for name in kind] for n, kind in enumerate(chosen)
    }
