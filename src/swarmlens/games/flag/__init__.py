"""The Flag Game of Pavlova and Tanaka (arXiv:2609.19124)."""
