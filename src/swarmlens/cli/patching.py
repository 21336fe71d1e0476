"""The commands that patch a trial and attribute its outcome."""
