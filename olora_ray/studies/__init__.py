"""What the commands do: from checked arguments to a finished study."""
