"""The false-claims benchmark: do teams of agents believe a result that a teammate made up?"""
