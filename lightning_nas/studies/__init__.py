"""Studies: several methods over many seeds, through the same search code as a single run."""
