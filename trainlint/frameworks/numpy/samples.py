"""The calls with which one sample is made into a batch."""

from trainlint.frameworks.roles.layers import Samples
from trainlint.frameworks.table import UNKNOWN_OBJECT, functions

functions("numpy tensorflow", "expand_dims", Samples.ADDS_AXIS, signature="a axis")
functions("numpy tensorflow", "reshape", Samples.RESHAPES, signature="a shape")
UNKNOWN_OBJECT.methods("reshape", Samples.RESHAPES, signature="shape")
functions("numpy", "stack", Samples.PER_SAMPLE)
functions("keras.utils keras.preprocessing.sequence", "pad_sequences", Samples.PER_SAMPLE)
_FAMILIES = """densenet efficientnet imagenet_utils inception_v3 mobilenet mobilenet_v2 resnet resnet50 vgg16
    vgg19 xception"""
for _family in _FAMILIES.split():
    functions(f"keras.applications.{_family}", "preprocess_input", Samples.PER_SAMPLE)

NEW_AXIS = frozenset({"numpy.newaxis", "tensorflow.newaxis"})
