"""Trained runs as models: finding one in the store, exporting it, and answering rows with it."""
