"""Builds of one project, which share its import name and its version numbers."""

_BUILDS = {
    "tensorflow": (
        "intel-tensorflow",
        "tensorflow-aarch64",
        "tensorflow-base",
        "tensorflow-cpu",
        "tensorflow-cpu-aws",
        "tensorflow-directml",
        "tensorflow-gpu",
        "tensorflow-intel",
        "tensorflow-macos",
        "tensorflow-mkl",
        "tensorflow-rocm",
        "tf-nightly",
        "tf-nightly-cpu",
        "tf-nightly-gpu",
    ),
    "keras": ("keras-base", "keras-gpu", "keras-nightly"),
    "torch": ("pytorch", "pytorch-cpu", "pytorch-gpu"),
    "mindspore": ("mindspore-ascend", "mindspore-cpu", "mindspore-gpu"),
    "mxnet": tuple(
        f"mxnet-{build}" for build in ("mkl", "cu90", "cu92", "cu100", "cu101", "cu102", "cu110", "cu112")
    ),
    "cntk": ("cntk-gpu",),
    "numpy": ("numpy-base",),
}

DISTRIBUTION_OF_BUILD = {build: name for name, builds in _BUILDS.items() for build in builds}
