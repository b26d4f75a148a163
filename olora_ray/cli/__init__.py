"""The command line: flags, exit statuses, and what each command prints.

The functions that commands call import their work only when they run, so that `--help` and a wrong
flag are answered at once.
"""
