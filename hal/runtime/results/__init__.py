"""What an execution gives back: outputs, attempts, profiles and traces."""
