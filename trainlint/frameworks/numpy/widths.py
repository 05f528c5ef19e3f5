"""Functions and methods that take a batch of any width, under the names that the array libraries share."""

# The result has a row for each row.
_ROW_BY_ROW = """abs add append argmax array as_tensor asarray astype avg_pool2d bool cast cat clamp clip
    clone concat concatenate contiguous convert_to_tensor copy cpu cuda detach dot double dropout eq equal
    exp expand_dims extend flatten float FloatTensor from_numpy gelu half hstack int leaky_relu linear list
    log log_softmax long LongTensor matmul max_pool2d maximum minimum multiply numpy one_hot ones_like outer
    permute pow randn_like ravel relu round sigmoid sign softmax sqrt square subtract tanh Tensor
    tensor to to_categorical tolist transpose tuple unsqueeze vstack where zeros_like"""
ROW_BY_ROW = frozenset(_ROW_BY_ROW.split())

# Without an axis, the result is the same in form for any number of rows.
_REDUCING = """accuracy_score all any binary_cross_entropy binary_cross_entropy_with_logits cross_entropy
    gradient item l1_loss max mean min mse_loss nll_loss norm reduce_mean reduce_sum smooth_l1_loss sum
    test_on_batch train_on_batch"""
REDUCING = frozenset(_REDUCING.split())
AXIS_KEYWORDS = frozenset({"axis", "dim", "reduction"})

SQUEEZE = "squeeze"  # without an axis, it also drops that of a single row
TRANSPOSED = "T"
PRODUCTS = frozenset({"dot", "matmul", "mm"})
RESHAPING = frozenset({"reshape", "view"})

# They take a list with any number of entries, and their result does not show how many.
_ANY_COUNT = """append argmax argmin average clear dump dumps extend fmean format hist info mean median
    nanmean plot repr save savetxt savez semilogy std str var writerow"""
TAKE_ANY_COUNT = REDUCING | frozenset(_ANY_COUNT.split())
PAIRING = frozenset({"plot", "semilogy"})  # their arguments must be equally long
TABLES = frozenset({"DataFrame", "Series"})  # their columns must be equally long

# The result rises with the numbers that it is given.
SUMMARIES = frozenset({"average", "cpu", "detach", "float", "item", "mean", "numpy", "round", "sqrt", "sum"})
# They put numbers into an array as they are.
GATHERING = frozenset({"array", "cat", "concatenate", "double", "stack", "tensor"})
# Of a difference, they give an error.
MAGNITUDES = frozenset({"abs", "square"})
# Higher is better.
MATCHING = frozenset({"accuracy_score", "eq"})
# Lower is better.
LOSS_NAMES = frozenset(name for name in REDUCING if name.endswith(("_loss", "entropy", "_logits")))

# They read an array from a file, whatever their argument is made from.
LOADING_CALLS = frozenset({"fromfile", "genfromtxt", "load", "loadmat", "loadtxt", "read_csv"})
# They give one row of codes or scaled features for each row.
ENCODING_CALLS = frozenset({"fit_transform", "get_dummies", "one_hot", "to_categorical", "transform"})
