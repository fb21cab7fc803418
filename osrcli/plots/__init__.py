"""The figures of `osr plot` and of the HTML report. Each takes a `Subject` and returns a matplotlib figure."""
