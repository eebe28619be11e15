"""The C++ emitter, and the C++ that users and plugins bring."""
