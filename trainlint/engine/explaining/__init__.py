"""What `trainlint explain` shows: the training loops, and the checks that were left undecided."""
