"""Methods: a head on a backbone's features, and its losses."""
