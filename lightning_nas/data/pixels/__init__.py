"""From image files to the pixels that the model sees."""
