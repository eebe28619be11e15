"""The Python front end: a function and the kinds of its arguments, to a `.ks` program.

Note [Staging]
The function's syntax tree is *evaluated*, over staged values. What is known at compile time (a
module, a function, a string, a rank, a dtype, the layout of a container) is an ordinary Python
object, so names resolve by identity. What is not known is a variable of the program being written.

    code/         that program: its variables, its blocks, its integer arithmetic, its text
    values/       staged numbers, arrays and containers, and the cells that hold what can change
    control/      branches, loops and recursion, which turn changes of cells into results
    dispatch      what a call or an attribute means
    operations/   the core of Python and NumPy, as functions of staged values
    transforms/   grad, vmap and the rest, rules, and calls of `.ks`
    library/      the rest of NumPy, written in the Python that ksc compiles
    boundary/     what comes in from the caller and the globals, and what goes back
    evaluator/    source, statements and expressions
    translation   the whole
    standalone    a translation as a program that needs no Python around it

A part imports only from those above it here.
"""
