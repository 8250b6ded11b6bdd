"""A module for each command, named after it.

A module has `PANEL`, its heading in the help, and a function of its own name. In place of the function it may
have `SUBCOMMANDS`, a tuple of functions, and its docstring is then the group's help.
"""
