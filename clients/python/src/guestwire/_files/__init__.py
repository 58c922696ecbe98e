"""Reading, writing and copying the guest's files."""
