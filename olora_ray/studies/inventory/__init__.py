"""What a store holds, for `list` and `show`. It needs neither torch nor Ray."""
