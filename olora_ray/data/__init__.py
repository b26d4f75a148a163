"""Turn task files into tokenised training, validation and test rows.

A `Source` (`base.py`) supplies tasks and rows, and `sources.py` lists the sources. `splits.py`
chooses among the rows, and `tokens.py` puts them into their prompt. The sub-folders build on each
other: `readers/` reads files, `custom/` makes users' tasks of them, and `benchmarks/` uses both.
"""
