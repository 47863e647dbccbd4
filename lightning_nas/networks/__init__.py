"""Architectures as torch modules. Only `candidate` imports Lightning."""
