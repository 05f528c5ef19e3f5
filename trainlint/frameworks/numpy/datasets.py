"""Reading, stacking and splitting rows."""

from trainlint.frameworks.numpy.core import GENERATOR
from trainlint.frameworks.roles import Chance, Iteration, Pipeline
from trainlint.frameworks.table import UNKNOWN_OBJECT, functions

functions("numpy jax.numpy", "concatenate stack vstack", Pipeline.STACKS)
functions("numpy jax.numpy", "concatenate vstack", Pipeline.JOINS)
functions("sklearn.model_selection", "train_test_split", Pipeline.SPLITS_AT_RANDOM)
functions("numpy", "fromfile genfromtxt load loadtxt memmap", Pipeline.READS_FILES)
functions("builtins", "open", Pipeline.READS_FILES)
functions("PIL.Image", "open", Pipeline.READS_FILES)
functions("cv2 skimage.io imageio", "imread", Pipeline.READS_FILES)
functions("librosa", "load", Pipeline.READS_FILES)
UNKNOWN_OBJECT.methods("iterrows itertuples", Iteration.ONE_SHOT)

GENERATOR.methods("seed set_state", Chance.RESTORES)
functions("sklearn.utils", "shuffle", Pipeline.SHUFFLES_TOGETHER)
functions("numpy", "expand_dims hsplit ravel reshape split squeeze", Pipeline.VIEWS_ROWS)
UNKNOWN_OBJECT.methods("long numpy reshape squeeze unsqueeze view", Pipeline.VIEWS_ROWS)
