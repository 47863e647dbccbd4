"""The full training of a search's winner, and its one test."""
