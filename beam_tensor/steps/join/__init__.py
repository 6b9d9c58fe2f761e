"""Adding the columns of another table to the rows that have its keys."""
