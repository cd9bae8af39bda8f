"""Moments and counts that add up: centred, unsmoothed and in float64."""
