"""A fitted model: its network, its trees, its file and its results."""
