"""The lone accuracy of every crop of a flag."""
