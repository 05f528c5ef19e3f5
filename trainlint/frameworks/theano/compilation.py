"""What Theano compiles."""

from trainlint.frameworks.roles import Compiles
from trainlint.frameworks.table import functions
from trainlint.frameworks.theano.core import VARIABLE

functions("theano", "function", Compiles.EXPRESSION)
VARIABLE.methods("eval", Compiles.EXPRESSION_ONCE)
