"""Scorers: cached outputs to scores, where higher means more known; and decision rules."""
