"""TL403 and TL404, as far as a CPU shows them: when GPU settings are read, and which a session gets."""

from harness import codes, run, run_documented
from rule_examples import documented

# Stands in for the child process, which must not be forked from one that has started TensorFlow.
RECORDING_SESSIONS = """
    import multiprocessing

    import tensorflow.compat.v1 as tf

    class Inline:
        def __init__(self, target, args):
            self.start = lambda: target(*args)

        def join(self):
            pass

    class Session(tf.Session):
        def __enter__(self):
            options = (self._config or tf.ConfigProto()).gpu_options
            limited.append(options.allow_growth or options.per_process_gpu_memory_fraction > 0)
            return super().__enter__()

    limited, multiprocessing.Process, tf.Session = [], Inline, Session
"""


def test_jax_ignores_flags_that_are_set_after_its_first_look_at_the_devices():
    assert [run("jax", each, values=["count"])["count"] for each in documented("TL403")] == [1, 4]


def test_pytensor_ignores_flags_that_are_set_after_its_import():
    setting, importing = 'os.environ["PYTENSOR_FLAGS"] = "floatX=float32,cxx="\n', "import pytensor\n"
    late, in_time = f"import os\n{importing}{setting}", f"import os\n{setting}{importing}"
    assert [codes(each, select="TL403") for each in (late, in_time)] == [["TL403"], []]
    precision = {"float": "pytensor.config.floatX"}
    assert run("pytensor", late, values=precision)["float"] == "float64"
    assert run("pytensor", in_time, values=precision, fresh=True)["float"] == "float32"


def test_tensorflow_refuses_to_configure_devices_after_the_first_tensor():
    start = 'import tensorflow as tf\ncpu, = tf.config.list_physical_devices("CPU")\n'
    setting = (
        "tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)\n"
    )
    late, in_time = f"{start}tf.zeros([2])\n{setting}", f"{start}{setting}tf.zeros([2])\n"
    assert [codes(each, select="TL403") for each in (late, in_time)] == [["TL403"], []]
    assert run("tensorflow", late, may_fail=True).error.type == "RuntimeError"
    assert run("tensorflow", in_time, values={"count": "len(tf.config.list_logical_devices())"})["count"] == 2


def test_no_session_limits_its_memory_unless_it_is_told_to():
    faulty, mended = run_documented("tf-graph", "TL404", before=RECORDING_SESSIONS, values=["limited"])
    assert (faulty["limited"], mended["limited"]) == ([False, False], [True, True])
