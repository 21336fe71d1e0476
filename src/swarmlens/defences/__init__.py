"""Adversaries and defences, for any game. Both are interceptors around `ask`."""
