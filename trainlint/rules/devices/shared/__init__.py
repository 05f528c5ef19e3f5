"""Fix decisions that several rules of this family share."""
