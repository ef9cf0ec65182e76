"""The toolchain, the build cache, and the compilation of blocks."""
