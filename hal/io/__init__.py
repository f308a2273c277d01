"""Users' files, whatever they describe: text, YAML, CSV, JSON, units, whole-file writes, traces."""
