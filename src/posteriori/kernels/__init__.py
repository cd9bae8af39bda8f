"""Numba loops and their threading: arrays in, arrays out."""
