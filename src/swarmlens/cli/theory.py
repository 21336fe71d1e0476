"""The commands of the theory."""
