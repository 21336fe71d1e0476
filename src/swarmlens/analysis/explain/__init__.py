"""Finding the messages or the agent behind an outcome, by removing sets of them and replaying."""
