"""Getting runs done: from the store where possible, and otherwise on a back end."""
