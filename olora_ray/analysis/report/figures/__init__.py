"""The figures of the report. Every file here is imported, and registers its own with `@figure`.

matplotlib takes a second to import, so this folder is imported only when something is drawn.
"""
