"""Slices that cut data into batches: which they are, and which rows they take."""

from trainlint.facts.batches.batching import Batching
from trainlint.facts.batches.simulation import Run
from trainlint.facts.batches.slices import batchings

__all__ = ["Batching", "Run", "batchings"]
