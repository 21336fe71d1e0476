"""What a game is, and what a trial hands it."""
