"""Search the per-task settings of O-LoRA on Ray.

The public surface is the commands, the files that they read and write, the names in `__all__` of
`olora_ray.api`, `olora_ray.analysis` and `olora_ray.testing`, and what docs/guides/plugins.md
tells an author to import. Everything else is private.
"""

__version__ = "0.1.0"
