"""The engine behind `hf:`. `worker` is its door, and the only part that a route imports."""
