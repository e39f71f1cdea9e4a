"""An upper bound on a tail, from a rule for each step of the graph."""
