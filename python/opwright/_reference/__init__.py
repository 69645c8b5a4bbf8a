"""Runs an op's text in CPython, under the language's rules.

It shares no code with the compiler, so each is a check on the other. A plain Python number is a
compile-time constant; a `Scalar` is a number that the compiled op would hold at run time.
"""
