"""Finds the copies of a picture, so that a split never divides them."""
