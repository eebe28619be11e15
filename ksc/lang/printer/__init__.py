"""Prints the core IR as `.ks`: `program` names the functions, and `unparser` writes each body."""

from ksc.lang.printer.program import print_body, print_edef, print_program

__all__ = ["print_body", "print_edef", "print_program"]
