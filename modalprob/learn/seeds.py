"""Accept scikit-learn's ``random_state`` beside the library's ``seed``."""

import numpy as np

from ..core.arguments import Seed, as_generator, as_integer

RandomStateLike = Seed | np.random.RandomState | None


def choose_seed(random_state: RandomStateLike, seed: Seed) -> Seed:
    """Return the seed that was given under either name. A RandomState is advanced to make one."""
    # Ensembles set random_state on whatever they hold, which must not override the user's seed.
    if random_state is None or seed != 0:
        return seed
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**32, dtype=np.uint32))
    if isinstance(random_state, np.random.Generator):
        return random_state
    return as_integer("random_state", random_state, least=0)


def as_random_state(seed: Seed) -> int:
    """Return a seed that scikit-learn takes, which is one below 2³²."""
    rng = as_generator(seed)
    if isinstance(seed, np.random.Generator) or seed >= 2**32:
        return int(rng.integers(2**32))
    return seed
