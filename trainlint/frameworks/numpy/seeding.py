"""NumPy's global generator, which scikit-learn uses too."""

from trainlint.frameworks.roles import Chance, Draws, Seeds
from trainlint.frameworks.table import functions

functions("numpy.random", "seed", Seeds.NUMPY, signature="seed")
functions("numpy.random", "set_state", Chance.RESTORES)
functions("numpy.random", "default_rng RandomState", Chance.NEW_GENERATOR)
functions(
    "numpy.random",
    """beta binomial choice dirichlet exponential multinomial multivariate_normal normal permutation poisson
    rand randint randn random random_sample shuffle standard_normal uniform""",
    Draws.NUMPY,
)
functions("sklearn.utils", "shuffle", Draws.NUMPY)
functions("sklearn.model_selection", "train_test_split", Draws.NUMPY)
