"""Which library a call belongs to, and names that several rules look for."""

from trainlint.facts.environment import VariableSetting, environment_settings
from trainlint.facts.libraries import (
    imported_packages,
    is_builtin_or_array_function,
    is_from_absent_module,
    is_standard_library,
    last_name,
    names_framework_member,
    package_of,
    row_of,
)
from trainlint.facts.library_names import (
    ASKS_FOR_GRADIENT,
    AUXILIARY_FLAG,
    COLLATING_KEYWORD,
    COMPUTING_PACKAGES,
    CONVERTING_METHODS,
    DATA_METHODS,
    DROPOUT_KEYWORD,
    ENVIRONMENT,
    FREEZING_SWITCH,
    GRADIENT_ATTRIBUTE,
    GRADIENT_ATTRIBUTES,
    GRADIENT_FLAG,
    GRADIENT_MODES,
    HOST_ONLY_METHOD,
    HOST_SEEDS,
    IN_PLACE_SUFFIX,
    LAZY_LAYERS,
    MODE_ATTRIBUTE,
    OUTPUT_PREFIXES,
    OWN_RANDOMNESS,
    RECORDING_NAMES,
    REDUCING,
    SAMPLER_PARAMETERS,
    SAVER_CLASS,
    SAVING_NAMES,
    STORAGE_ATTRIBUTE,
    SUMMARIES,
    TAKES_ANY_NUMBERS,
    TRAINING_FLAG,
    WEIGHT_ATTRIBUTES,
    words,
)
from trainlint.frameworks.catalogue import Catalogue
from trainlint.frameworks.rows import NO_ROW, Kind
from trainlint.interpreter.kinds import SETTINGS_CLASSES
