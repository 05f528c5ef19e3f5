"""Child processes."""

from trainlint.frameworks.roles import Processes, Python
from trainlint.frameworks.table import UNKNOWN_OBJECT, functions

_MULTIPROCESSING = "multiprocessing torch.multiprocessing"
_STARTS = (Processes.STARTS, Python.RUNS_ELSEWHERE)

functions(_MULTIPROCESSING, "Process", *_STARTS, Processes.MAKES, signature="group target")
UNKNOWN_OBJECT.methods("Process", *_STARTS, Processes.MAKES, signature="group target")  # of a context
functions(_MULTIPROCESSING, "Pool spawn get_context", *_STARTS)
functions("concurrent.futures", "ProcessPoolExecutor", *_STARTS)
functions("subprocess", "Popen call check_call check_output run", *_STARTS)
functions("os", "execl execv execvp fork popen system", *_STARTS)
functions("joblib", "Parallel", *_STARTS)
functions("ray", "init", *_STARTS)
functions("accelerate", "notebook_launcher", *_STARTS)
