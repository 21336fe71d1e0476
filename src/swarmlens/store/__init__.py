"""The journal of calls and the ledger of trials, in one versioned SQLite file."""
