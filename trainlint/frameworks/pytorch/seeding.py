"""PyTorch's global generator, and the helpers that seed several at once."""

from trainlint.frameworks.pytorch.core import DISTRIBUTION, TENSOR, WEIGHTED_LAYERS
from trainlint.frameworks.roles import Chance, Draws, Seeds
from trainlint.frameworks.table import functions

_SEEDS = (Seeds.TORCH, Chance.DRIVES_LOADERS)
functions("torch torch.random", "manual_seed", *_SEEDS, signature="seed")
for _module, _name in (
    ("lightning lightning.utilities.seed", "seed_everything"),
    ("transformers accelerate.utils", "set_seed"),
):
    functions(_module, _name, *_SEEDS, Seeds.NUMPY, Seeds.PYTHON, signature="seed")
functions("torch torch.random", "set_rng_state fork_rng seed", Chance.RESTORES)

functions(
    "torch",
    "bernoulli multinomial normal poisson rand rand_like randint randint_like randn randn_like randperm",
    Draws.TORCH,
)
functions("torch.nn.functional", "dropout gumbel_softmax", Draws.TORCH)
functions("torch.utils.data", "random_split", Draws.TORCH)
TENSOR.methods("bernoulli bernoulli_ multinomial normal_ uniform_", Draws.TORCH)
DISTRIBUTION.methods("sample rsample", Draws.TORCH)
functions("torch.utils.data", "DataLoader", Draws.TORCH)
functions("torch.nn", "Dropout Dropout1d Dropout2d Dropout3d AlphaDropout", Draws.TORCH, Chance.WHEN_RUN)
functions("torch.nn", WEIGHTED_LAYERS, Draws.TORCH, Chance.FIRST_WEIGHTS)

LOADER_DRAWS = Draws.TORCH  # the generator that `Chance.DRIVES_LOADERS` seeds
