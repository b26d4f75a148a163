"""The store: results on any pyarrow file system. It is the only state that outlives a command."""
