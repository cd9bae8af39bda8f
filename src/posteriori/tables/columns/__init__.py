"""Reading a single column as codes, numbers, ranks, times, vectors or words.

A column is a 1-D NumPy array, an Arrow array, or a `Coded` for a categorical type. Importing Arrow
is slow, so `arrow.py` is imported only inside the functions that are handed an Arrow array or have
enough cells to gain from it.
"""
