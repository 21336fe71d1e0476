"""Race to the Treasure, with saboteurs."""
