"""Problems, objectives and strategies. Nothing here knows of Ray.

A built-in strategy is a module with an `@strategy` function, and its name in the import below.
"""

from olora_ray.search import joint, relax, stagewise

__all__ = ["joint", "relax", "stagewise"]
