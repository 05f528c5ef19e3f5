"""The fix for batch slices that drift, overlap, skip rows or run empty. Start at `search.report_with_fix`.

Finding an edit that gives the right batches:

- `terms` lists the expressions that decide the batches, and `changes` proposes small edits to them.
- `trials` simulates the loop with those edits, and `search` picks the fewest that work.

Showing that the edit harms nothing else, which `audit` sums up:

- `readers` follows each changed number through the code, and `old_formulas` finds copies that would stay.
- `batch_width`, `batch_order` and `batch_count` find code that relies on the batches as they were.
- `array_lengths` checks that the arrays which the loop cuts all end together.
"""
