"""The options that analyses share, each declared once for Python, the command line and the store.

This package imports no numerical library, so that `dspur --help` is quick.
"""
