"""A turn: the graph's plumbing, and the nodes that keep a conversation safe."""
