"""Study files, sweeps, the runner and results. Nothing here knows a game by name."""
