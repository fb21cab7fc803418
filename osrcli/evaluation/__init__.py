"""The forward pass and its cache, thresholds, result records and deployment."""
