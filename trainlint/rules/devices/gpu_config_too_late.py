"""What it does: Finds visible devices, memory growth, `XLA_FLAGS` or `THEANO_FLAGS` set after the runtime has
read them.

Why it is bad: Each is read once. CUDA reads `CUDA_VISIBLE_DEVICES` at the first look for a GPU, such as
`torch.cuda.is_available()` or `list_physical_devices`; JAX reads its settings at the first array or
`jax.devices()`; Theano reads its flags on import. A later change is ignored, and the job lands on a GPU that
was meant for someone else. TensorFlow's own settings raise `RuntimeError` after the first tensor.

Example:
    import os

    import jax

    print(jax.devices())
    os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=4"
    count = jax.device_count()

Use instead:
    import os

    import jax

    os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=4"
    print(jax.devices())
    count = jax.device_count()

Limits: Only a GPU shows the effect of `CUDA_VISIBLE_DEVICES` and of memory growth. The tests observe
`XLA_FLAGS`, `PYTENSOR_FLAGS` and TensorFlow's logical devices on the CPU. A variable that is set before a
child process starts is taken to be meant for that process.
"""

from collections.abc import Iterator

from trainlint.facts import Program, Report, route, step
from trainlint.facts.devices.runtimes import late_configuration, late_variables
from trainlint.registry import rule


@rule("TL403", "gpu-config-too-late", frameworks=("TensorFlow", "Keras", "PyTorch", "JAX", "Theano"))
def check(program: Program) -> Iterator[Report]:
    # One move mends all that comes after one reader. The order of devices is mostly set before their list.
    last = {(reader, setting.event.entry): setting for setting, reader in late_variables(program)}
    for (reader, _), setting in last.items():
        yield Report(
            setting.event,
            f"`{setting.name}` is set after `{program.text(reader)}` has read it, so it has no effect",
            "Set it at the top of the script, or in the shell.",
            [
                *route(None, reader),
                step(reader, "the runtime reads the environment here"),
                *route(None, setting.event),
                step(setting.event, "and does not see this change"),
            ],
        )
    for call, starter in late_configuration(program):
        yield Report(
            call,
            f"`{program.label(call)}` comes after the devices are in use, so it raises `RuntimeError`",
            "Configure the devices right after the imports, before any tensor or model is made.",
            [
                *route(None, starter),
                step(starter, "this starts the devices"),
                *route(None, call),
                step(call, "which can then no longer be changed"),
            ],
        )
