"""Folded RTL: a program's arrays as pipelined loops that share a few multipliers.

`tasks` decides which values are stored, `fusion` gathers the tasks into loops, `body` turns a loop
into scalar `nodes`, `pipeline` gives each node a stage, `schedule` gives each loop its clocks, and
`printer` writes the module. docs/folding.md describes the result.
"""
