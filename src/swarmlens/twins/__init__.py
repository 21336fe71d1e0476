"""Fitting a twin to a model, checking it, and correcting estimates with it. It knows no game by name."""
