"""Archives: a study as one zip file, to publish, to check, and to merge into another folder."""
