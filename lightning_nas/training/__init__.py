"""How one network is trained: its module, its recipe and the runner."""
