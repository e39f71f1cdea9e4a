"""From a table's raw columns to the numbers that a network takes."""
