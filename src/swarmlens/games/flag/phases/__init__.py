"""The Flag Game against the zealot theory: games whose crops are also probed between the truth and its rival."""
