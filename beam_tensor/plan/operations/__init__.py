"""The kinds of node. Each says what it needs, what is known of its result, and what it does to a chunk."""
