"""What runs a program: C++ and its toolchain, and the reference interpreter."""
