"""Saving and loading models."""

from trainlint.frameworks.keras.core import LAYER
from trainlint.frameworks.roles import Selection, Weights
from trainlint.frameworks.table import functions

LAYER.methods("get_weights", Weights.READS)
LAYER.methods("save save_weights", Weights.SAVES, signature="path")
LAYER.methods("load_weights set_weights", Weights.RESTORES_BACKEND_SESSION)
functions("keras", "load_model", Weights.RESTORES_BACKEND_SESSION)
for _module, _names in {
    "densenet": "DenseNet121 DenseNet169 DenseNet201",
    "inception_resnet_v2": "InceptionResNetV2",
    "inception_v3": "InceptionV3",
    "mobilenet": "MobileNet",
    "mobilenet_v2": "MobileNetV2",
    "resnet50": "ResNet50",
    "vgg16": "VGG16",
    "vgg19": "VGG19",
    "xception": "Xception",
}.items():
    functions(
        f"keras.applications keras.applications.{_module}",
        _names,
        Weights.RESTORES_BACKEND_SESSION,
        signature="include_top weights",
    )
functions("keras.backend", "get_session set_session", Weights.BACKEND_SESSION)
functions("keras.backend", "set_value", Selection.CHANGES_RATE)

OVERWRITING_KEYWORD = "overwrite"  # of a save; if false, it asks the user about a file that exists
