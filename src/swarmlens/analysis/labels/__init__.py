"""Labelling a stored study's language, by a model or on a sheet. It knows no game by name."""
