"""One module for each command, with its summary as docstring, `define(parser)` and `run`.

Each imports its job when it runs, so that none waits for another's libraries.
"""
