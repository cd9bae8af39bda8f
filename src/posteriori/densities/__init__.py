"""Class densities derived from statistics: score, marginalise, sample."""
