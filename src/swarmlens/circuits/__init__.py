"""Protocols build circuits, and two engines evaluate them."""
