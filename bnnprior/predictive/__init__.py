"""What a prior does on a data set: to all units, and to the predictions."""
