"""Which rows a loop's slices take, as in `x[i * size : (i + 1) * size]`.

The bounds are not matched against patterns. They are evaluated for a few iterations with sample numbers.

- `slices` finds the slices that move with a loop, and gives a `Batching` for each group. Start there.
- `cuts` reads the bounds of a subscript, and `rows` knows which arrays have equally many rows.
- `symbols` decides which unknown numbers are the batch size and the number of rows.
- `simulation` evaluates the bounds, and `batching` holds the outcome.
- `purposes` finds what is done with each batch.
"""
