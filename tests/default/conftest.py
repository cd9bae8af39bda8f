import numpy as np
import pytest

from tests.support import FIRST_SEED


@pytest.fixture(params=[FIRST_SEED, FIRST_SEED + 1, FIRST_SEED + 2])
def seed(request):
    return request.param


@pytest.fixture
def random(seed):
    return np.random.default_rng([seed, 19])
