"""Answers that need no agent, and the choice of a model when one does."""
