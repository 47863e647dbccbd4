"""Finds the images that are copies of one picture."""

import numpy as np


def find_copies(thumbnails: np.ndarray) -> np.ndarray:
    """Give each image a group number below `len(thumbnails)`, equal for copies of one picture."""
    return np.unique(thumbnails.reshape(len(thumbnails), -1), axis=0, return_inverse=True)[1].ravel()
