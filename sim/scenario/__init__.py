"""The scenario file, and the study that it becomes once all that it names is loaded."""
