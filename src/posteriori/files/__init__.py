"""Files as batches of rows, and results as files.

Start at `table.py`, whose `Files` takes a file through three steps:

1. `formats/` opens it as a `Reader`, which cuts it into pieces and parses each as an Arrow table.
2. `survey.py` judges its columns by the rules of `tables/kinds/`, which gives a `Schema`.
3. `loading.py` reads each piece as the schema says, through `tables/reading.py`, as a `Batch`.

`output.py` writes results, and `atomic.py` replaces a file only once the new one is whole.
"""
