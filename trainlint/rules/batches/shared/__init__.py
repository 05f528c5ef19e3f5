"""The analysis and the fixes that several rules of this family share."""
