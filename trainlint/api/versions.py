"""The library versions that a project declares, and tables of data about them."""

from trainlint.dependencies.environments import Declared, Environment
from trainlint.dependencies.formats import LOCKS, format_of
from trainlint.dependencies.versions import ANY_VERSION, Versions
from trainlint.facts.versions import (
    TENSORFLOW,
    TENSORFLOW_V1,
    declares_tensorflow,
    graph_api,
    keras_builds_graphs,
    keras_model_makers,
    keras_package,
    only_in_tensorflow_1,
    predates_tensorflow_1,
    suggests_old_keras,
)
from trainlint.frameworks.reading import Record, read_toml
