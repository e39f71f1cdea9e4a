"""From figures to what is wrong with a prior or a fit."""
