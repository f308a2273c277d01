"""Where C libraries that earlier releases built look for their Python end."""
