"""Split files: which classes are known and which unknown, trial by trial."""
