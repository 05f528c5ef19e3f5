"""The fix for faulty batch slices."""
