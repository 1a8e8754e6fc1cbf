"""A business's FAQ and help articles. `importing` stores them, and `base` is what a turn uses."""
