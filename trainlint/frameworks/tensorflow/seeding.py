"""TensorFlow's global seed."""

from trainlint.frameworks.roles import Chance, Draws, Seeds
from trainlint.frameworks.table import functions

# Keras 2 draws its first weights from TensorFlow.
functions("tensorflow.random", "set_seed set_random_seed", Seeds.TENSORFLOW, Seeds.KERAS, signature="seed")
functions("tensorflow", "set_random_seed", Seeds.TENSORFLOW, Seeds.KERAS, signature="seed")
functions("tensorflow.random", "categorical normal shuffle truncated_normal uniform", Draws.TENSORFLOW)
functions("tensorflow", "random_normal random_shuffle random_uniform truncated_normal", Draws.TENSORFLOW)
functions("tensorflow.nn", "dropout", Draws.TENSORFLOW)
functions("tensorflow.layers", "dense conv1d conv2d conv3d", Draws.TENSORFLOW, Chance.FIRST_WEIGHTS)
