"""The jobs behind the commands: they compute and return results."""
