"""Native code: a lowered program as LLVM vectors, across the taps and across runs."""
