"""From an architecture to a model: full training, one final test, and the exports."""
