"""The commands that export, import and check an archive."""
