"""Reading the files that users write: YAML, CSV and quantities with units."""
