"""TL202: a compiled Keras model keeps the variable that it was given."""

from harness import codes, run

FADING = """
import numpy as np
from tensorflow import keras
from tensorflow.keras import backend as K

class FadeOut(keras.callbacks.Callback):
    def __init__(self, weight):
        super().__init__()
        self.weight = weight

    def on_epoch_end(self, epoch, logs=None):
        {}

weight = K.variable(1.0)
model = keras.Sequential([keras.layers.Dense(1, kernel_initializer="zeros", input_shape=(2,))])
model.compile(keras.optimizers.legacy.SGD(0.0), loss="mse", loss_weights=[weight])
history = model.fit(np.ones((4, 2)), np.ones((4, 1)), epochs=3, verbose=0, callbacks=[FadeOut(weight)])
"""


def test_a_callback_that_rebinds_the_variable_changes_nothing():
    faulty = FADING.format("self.weight = self.weight * 0.5")
    mended = FADING.format("K.set_value(self.weight, K.get_value(self.weight) * 0.5)")
    assert [codes(each, select="TL202") for each in (faulty, mended)] == [["TL202"], []]
    values = {"losses": "[float(loss) for loss in history.history['loss']]"}
    losses = [run("tf-graph", each, values=values)["losses"] for each in (faulty, mended)]
    assert losses == [[1, 1, 1], [1, 0.5, 0.25]]
