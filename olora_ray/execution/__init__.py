"""Getting runs done: from the store, or through the dispatcher's queue and Ray Tune."""
