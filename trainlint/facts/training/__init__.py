"""Training loops and their parts, in every framework.

- To look at each training loop, start from `training_loops(program)`. A `TrainingLoop` has the loops of
  steps and of epochs, the data, models, losses, steps, optimizers, scaler, schedulers and driver.
  `loop.calls(ROLE)` lists the calls in a step, and `training_loop_around` leads from an event to its loop.
- Before reporting that a call is missing, ask `loop.driver_does(ROLE)`: Lightning clears and steps for its
  users. For an event in any method of a model, ask `trainer_does`.
- Of any loop, `trains` says whether it trains, and `iteration_kind` whether each iteration is a step, an
  epoch or a run. `updates` lists the events that train.
- Of a call of a model, `evaluation_loops_around` gives the loops in which it only evaluates.
- Of an optimizer, ask `steps_of`, `models_of` and `schedulers_of`. Of an update, ask `optimizers_of`.
- `backwards` and `optimizer_steps` list only the calls that fill and use stored gradients, as in PyTorch.
  `backward_before` and `steps_after` lead from one to the other.
"""
