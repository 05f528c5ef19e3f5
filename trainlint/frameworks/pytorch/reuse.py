"""What matters when one optimizer takes the place of many."""

# Methods of a module. They leave the state of an optimizer with the old type, or on the old device.
CONVERSIONS = frozenset({"bfloat16", "cpu", "cuda", "double", "float", "half", "to", "type"})
# The beginnings of the names of functions that swap a layer's weights for others.
REPARAMETRISING = tuple(
    f"torch.nn.utils.{name}" for name in ("parametriz", "remove_", "spectral_norm", "weight_norm")
)
LAZY_LAYERS = "torch.nn.Lazy"
CLAMPS = frozenset({"clamp", "clamp_", "clip", "clip_"})  # methods of a tensor, which keep its shape
FIRST_SETTINGS = "defaults"  # the attribute of an optimizer that keeps the arguments it was made with
# Optimizers that need no `lr` in any version. `SGD` long required one.
HAVE_DEFAULT_RATE = frozenset(
    f"torch.optim.{name}"
    for name in ("Adadelta", "Adagrad", "Adam", "Adamax", "AdamW", "NAdam", "RAdam", "RMSprop")
)
