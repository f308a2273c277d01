"""What a simulation gives back: its figures, verdicts and files."""
