"""Deciding whether each column is numeric, categorical or text, or is left out.

`declarations.py` takes what the user says of a column, and `rules.py` judges the rest. Both give a
`Verdict`, and `verdicts.py` makes a `Schema` of those. `inference.py` takes a table in memory
through these steps, as `files/` does for a file. `screening.py` then makes the two choices that
need the labels.
"""

from posteriori.tables.kinds.rules import START_CELLS, judge, judge_start
from posteriori.tables.kinds.verdicts import EMPTY, IDENTIFIER, SUBJECT, build_schema

__all__ = ["EMPTY", "IDENTIFIER", "START_CELLS", "SUBJECT", "build_schema", "judge", "judge_start"]
