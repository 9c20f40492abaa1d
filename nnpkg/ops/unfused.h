// Include this first in a source whose floats must have the same bits on every processor. On Arm,
// compilers would fuse a * b + c into one instruction, which rounds only once.
#pragma once

#if defined(__clang__)
#pragma clang fp contract(off)
#elif !defined(__x86_64__)
#pragma GCC optimize("fp-contract=off")
#endif
