"""From `.ks` text to the core IR: reader, parser, schemas, type checker and symbol table."""
