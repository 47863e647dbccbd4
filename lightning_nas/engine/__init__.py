"""Runs searches: proposals go to the ranks, results to the journal, and the searcher is told."""
