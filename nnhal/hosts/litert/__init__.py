"""The LiteRT external delegate."""
