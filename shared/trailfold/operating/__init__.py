"""What an operator does beside the two jobs: look, check and repair."""
