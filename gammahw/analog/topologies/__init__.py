"""The ways to build a memory: their parts, netlists, schematics, models and advice."""
