"""Language models: one file a route, and above them parsing, retries and limits."""
