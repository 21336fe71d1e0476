"""Results as people read them: tables, transcripts and the HTML report."""
