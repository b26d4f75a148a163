"""The tables of the report. Every file here is imported, and registers its own with `@table`."""
