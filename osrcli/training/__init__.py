"""The one training loop, its recipes, optimisers and schedules."""
