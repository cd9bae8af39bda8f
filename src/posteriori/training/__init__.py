"""From batches of rows to a model."""
