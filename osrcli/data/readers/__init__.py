"""A reader per published layout."""
