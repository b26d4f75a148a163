"""Tasks that users define with their own files."""
