"""Where our actors go on a cluster, and how long we wait for its nodes."""

ON_HEAD = {"node:__internal_head__": 0.001}
"""The resources that keep an actor off the nodes that may be taken away. It holds no CPU."""

PATIENCE_SECONDS = 30
"""How long a command waits for hardware before it says so, and between saying so again."""
GIVE_UP_SECONDS = 3600
"""How long a command waits for nodes that the cluster does not have."""
