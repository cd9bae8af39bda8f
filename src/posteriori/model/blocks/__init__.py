"""The factors of a class density: each holds settings and statistics for some columns."""
