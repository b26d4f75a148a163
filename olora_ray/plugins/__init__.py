"""The registries of constraints, methods, strategies and metrics, and users' plug-ins."""
