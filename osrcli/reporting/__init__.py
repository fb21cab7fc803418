"""Tables, statistics, figures and the HTML page, from stored records. Nothing here imports torch."""
