"""Makes a tree like another, in either direction, by sending only what differs."""
