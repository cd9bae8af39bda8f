"""Pictures of models, on Matplotlib. Each function takes `ax=` and returns what it drew on."""

from posteriori.plot.growth import animate, learning_curve
from posteriori.plot.planes import densities, posteriors, projection, regions
from posteriori.plot.results import confusion, contributions, reliability

__all__ = [
    "animate",
    "confusion",
    "contributions",
    "densities",
    "learning_curve",
    "posteriors",
    "projection",
    "regions",
    "reliability",
]
