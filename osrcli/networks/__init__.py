"""Backbones: normalised images [N, C, H, W] to features [N, D]."""
