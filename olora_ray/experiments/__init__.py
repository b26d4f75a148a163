"""What `train`, `tune` and `ablate` do, from checked arguments to a `Study`."""
