"""Arrays, data frames and records in memory, as typed batches of rows.

Start at `memory.py`, whose `infer_schema` and `read_batch` take a table through three steps:

1. `inputs/` wraps whatever the user gave as a `Table`.
2. `kinds/` judges each column of the table, which gives a `Schema`. Prediction skips this step.
3. `reading.py` reads the columns as the schema says, which gives a `Batch`.

Each step uses `columns/`, whose functions work on a single column. The other files here define
the values that later layers use, such as `Batch`, `Schema` and `Source`, and operations on them.
"""
