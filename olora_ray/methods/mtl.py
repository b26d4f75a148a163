"""MTL: one model learns the shuffled rows of all tasks at once. It is the usual upper bound."""

from olora_ray.methods.seqft import SeqFT


class MTL(SeqFT):
    """SeqFT on a single stage. The planner pools the rows, as it is registered `all_at_once`."""
