"""The built-in declarations, by family. The table imports every module here."""
