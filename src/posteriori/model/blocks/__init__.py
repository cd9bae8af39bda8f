"""The factors of a class density: each holds settings and statistics for some columns."""

from posteriori.model.blocks.base import Block
from posteriori.model.blocks.bernoulli import BernoulliBlock
from posteriori.model.blocks.boosted import BoostedTreesBlock
from posteriori.model.blocks.categorical import CategoricalBlock
from posteriori.model.blocks.gaussian import GaussianBlock
from posteriori.model.blocks.histograms import BinnedHistogramBlock, HistogramBlock
from posteriori.model.blocks.mixture import MixtureBlock
from posteriori.model.blocks.multinomial import MultinomialBlock
from posteriori.model.blocks.projection import ProjectionBlock
from posteriori.model.blocks.text import TextBlock
from posteriori.model.blocks.trees import TreesBlock

BLOCKS: tuple[type[Block], ...] = (
    BernoulliBlock,
    BinnedHistogramBlock,
    CategoricalBlock,
    GaussianBlock,
    HistogramBlock,
    MixtureBlock,
    MultinomialBlock,
    ProjectionBlock,
    TextBlock,
    TreesBlock,
    BoostedTreesBlock,
)
