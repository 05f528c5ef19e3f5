"""Mend the arithmetic of batches: find the fewest small edits after which simulation shows sound batches."""

from trainlint.repairs.batches.search import mend_batches

__all__ = ["mend_batches"]
