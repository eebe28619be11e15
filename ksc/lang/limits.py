"""How large a program may be."""

FORMAT_VERSION = 1  # of stored programs

MAX_SOURCE_CHARACTERS = 16_000_000
MAX_NESTING = 1000  # of expressions; the body of a `let` or an `assert` does not count
MAX_TYPE_NESTING = 64
MAX_RANK = 32
MAX_LEAVES = 100_000  # of one value
MAX_DERIVATIONS = 16  # in one name
MAX_ORDER = 8  # of a derivative; its code grows by a factor with each order
