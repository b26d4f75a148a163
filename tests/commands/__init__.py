"""A package, so that pytest stops the shared Ray when these tests end."""
