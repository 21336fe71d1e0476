"""Swarms that were not written for SwarmLens: programs that run against its proxy, and imported logs."""
