"""The commands of twins."""
