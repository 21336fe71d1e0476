"""The naming game: agents with no evidence and no reward settle on one of several meaningless labels."""
