"""One self-contained HTML page about a labelled table."""
