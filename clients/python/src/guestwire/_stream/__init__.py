"""Following one execution: its output, input and ending."""
