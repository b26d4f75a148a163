"""Search problems, objectives and strategies. Nothing here knows of Ray."""
