"""What reads the results of trials, and plays no part in one: measures, samples, claims and labels."""
