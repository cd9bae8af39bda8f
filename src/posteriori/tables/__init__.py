"""Arrays, data frames and files as typed batches of rows."""
