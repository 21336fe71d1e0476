"""The Python API. It resolves the names of games, studies and models, and passes objects down."""
