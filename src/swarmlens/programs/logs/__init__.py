"""Logs of swarms that ran elsewhere. Each reader yields `Message`s, and they become ordinary traces."""
