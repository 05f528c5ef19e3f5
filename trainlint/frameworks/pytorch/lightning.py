"""What Lightning's trainer calls, and when."""

from trainlint.frameworks.pytorch.core import ACCELERATOR, MODULE, OPTIMIZER
from trainlint.frameworks.roles import Autograd, Python, Tracing, Training
from trainlint.frameworks.table import Kind, alias, functions, packages

packages("lightning pytorch_lightning")
alias("lightning", "pytorch_lightning lightning.pytorch lightning.fabric")
functions("lightning", "Fabric", returns=ACCELERATOR)

LIGHTNING_MODULE = Kind("Lightning module", Tracing.OWN_DRIVER, parent=MODULE)
functions("lightning", "LightningModule", returns=LIGHTNING_MODULE)
LIGHTNING_MODULE.methods("log log_dict save_hyperparameters", Python.HARMLESS)
LIGHTNING_MODULE.methods("manual_backward", Training.BACKWARD, signature="loss")
LIGHTNING_MODULE.methods(
    "optimizers", returns=Kind("Lightning's optimizers", parent=OPTIMIZER).holding(OPTIMIZER)
)

LIGHTNING_CALLBACK = Kind("Lightning callback")
functions("lightning lightning.callbacks", "Callback", returns=LIGHTNING_CALLBACK)

for _kind in (LIGHTNING_MODULE, LIGHTNING_CALLBACK):
    _kind.hook("setup configure_optimizers on_fit_start on_train_start", "run")
    _kind.hook("on_train_epoch_start", "epoch")
    _kind.hook("on_train_batch_start", "step")
    _kind.hook("training_step", "step", then=(Training.BACKWARD, Training.UPDATE))
    _kind.hook("on_train_batch_end", "step")
    _kind.hook("on_validation_start on_validation_epoch_start", "epoch", inside=(Autograd.NO_GRAD,))
    _kind.hook("validation_step on_validation_batch_end", "evaluation step", inside=(Autograd.NO_GRAD,))
    _kind.hook(
        "validation_epoch_end on_validation_epoch_end on_validation_end", "epoch", inside=(Autograd.NO_GRAD,)
    )
    _kind.hook("training_epoch_end on_train_epoch_end", "epoch")
    _kind.hook("on_train_end on_fit_end", "run")
    _kind.hook("test_step predict_step on_test_epoch_end test_epoch_end", "run", inside=(Autograd.NO_GRAD,))
