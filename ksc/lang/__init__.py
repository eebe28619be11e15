"""What every stage shares: types, structured names, the core IR, symbols and errors."""
