"""The engine under every monitor: the rules that they share, and the shapes of their answers."""
