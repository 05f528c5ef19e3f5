"""Symbolic variables and compiled functions."""

from trainlint.frameworks.roles import Is, Python, Training
from trainlint.frameworks.table import Kind, alias, functions, packages, training_words

packages("theano aesara pytensor")
training_words("theano")
alias("theano", "aesara pytensor")

VARIABLE = Kind("Theano variable", Is.TENSOR).array()
functions("theano.tensor", "**", Python.HARMLESS, returns=VARIABLE)
functions("theano", "shared", Training.MAKES_WEIGHTS, returns=VARIABLE)
functions("theano", "grad", Python.HARMLESS, returns=VARIABLE)
VARIABLE.methods("sum mean dot reshape dimshuffle flatten astype max min", Python.HARMLESS, returns=VARIABLE)

FUNCTION = Kind("Theano function")
functions("theano", "function", returns=FUNCTION, signature="inputs outputs")
FUNCTION.methods("__call__", Training.RUN_COMPILED, Python.HARMLESS)
