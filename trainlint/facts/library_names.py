"""Keywords, attributes and bare method names that several rules look for.

What a call does is a role in the catalogue. These names are matched on objects of any kind, or in syntax.
"""

from trainlint.frameworks.roles import Seeds


def words(text: str, module: str = "") -> frozenset[str]:
    """The names in `text`, as members of `module` if one is given."""
    return frozenset(f"{module}.{name}" if module else name for name in text.split())


# PyTorch's tensors and their gradients

GRADIENT_MODES = words("inference_mode no_grad set_grad_enabled")
GRADIENT_FLAG = "requires_grad"  # a keyword and an attribute
GRADIENT_ATTRIBUTE = "grad"  # `None` on a weight that is frozen or unused
GRADIENT_ATTRIBUTES = words("grad _grad grad_sample")
STORAGE_ATTRIBUTE = "data"  # setting it changes a tensor in place
IN_PLACE_SUFFIX = "_"
HOST_ONLY_METHOD = "numpy"  # it refuses a tensor that is on a GPU or needs a gradient
ASKS_FOR_GRADIENT = words("""grad hessian jacobian register_backward_hook register_full_backward_hook
    register_hook register_post_accumulate_grad_hook retain_grad""")

# Models and layers

MODE_ATTRIBUTE = "training"  # of a PyTorch module
TRAINING_FLAG = "training"  # a keyword of a Keras layer's call
FREEZING_SWITCH = "trainable"  # a keyword and an attribute, in Keras
WEIGHT_ATTRIBUTES = words("weight bias")
DROPOUT_KEYWORD = "dropout"  # of recurrent and attention layers
LAZY_LAYERS = "torch.nn.Lazy"  # how their names begin
AUXILIARY_FLAG = "has_aux"  # the differentiated function also returns other things

# Data and randomness

SAMPLER_PARAMETERS = ("sampler", "batch_sampler")  # of a loader
COLLATING_KEYWORD = "collate_fn"
DATA_METHODS = words("__getitem__ __iter__ __next__")
CONVERTING_METHODS = words("prepare_tf_dataset to_tf_dataset")  # of Hugging Face; they give tf.data
OWN_RANDOMNESS = ("generator", "random_state", "seed")  # with these, a call leaves the global generator alone
HOST_SEEDS = (Seeds.PYTHON, Seeds.NUMPY)  # of the generators that a trace cannot record

# Functions and methods, under the names that the array libraries share

# Without an axis, the result has the same shape for any number of rows.
REDUCING = words("""accuracy_score all any binary_cross_entropy binary_cross_entropy_with_logits
    cross_entropy gradient item l1_loss max mean min mse_loss nll_loss norm reduce_mean reduce_sum
    smooth_l1_loss sum test_on_batch train_on_batch""")
# Their result grows with the numbers that they are given.
SUMMARIES = words("average cpu detach float item mean numpy round sqrt sum")
# They fail for no values, and the shape of their result depends on none.
TAKES_ANY_NUMBERS = words("""abs add amax amin append array asarray backward bmm cat clamp clip clone
    concatenate contiguous cos cpu cuda detach div dot dropout einsum exp flatten float gelu item l1_loss
    L1Loss log log_softmax masked_fill matmul max mean min mm mse_loss MSELoss mul norm numpy permute pow
    reduce_mean reduce_sum relu reshape sigmoid sin smooth_l1_loss SmoothL1Loss softmax sqrt square
    squeeze stack std sub sum t tanh to tolist transpose unsqueeze var view where""")
# Their functions only compute a result from their arguments, except those that read or write files.
COMPUTING_PACKAGES = words("builtins einops itertools math numpy torch torchvision")

# Output

# Functions and methods of progress bars and experiment trackers, whose objects are mostly of unknown kind.
RECORDING_NAMES = words("""add_histogram add_image add_images add_scalar add_scalars add_summary close
    log log_metric log_metrics print scalar set_description set_postfix set_postfix_str write""")
SAVING_NAMES = words("save save_checkpoint save_weights")
# How the names of the functions begin that draw or save.
OUTPUT_PREFIXES = tuple(
    words("PIL. cv2.im imageio. matplotlib. numpy.save seaborn. torch.save torchvision.utils.save_image")
)

# Devices and sessions

ENVIRONMENT = "os.environ"
SAVER_CLASS = "tensorflow.train.Saver"
