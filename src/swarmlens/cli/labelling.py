"""The command that labels language."""
