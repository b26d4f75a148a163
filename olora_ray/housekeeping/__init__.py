"""What a results location holds, for `list` and `show`. It needs neither torch nor Ray."""
