#pragma once

/// Marks what libtarry.so exports. Everything else in it, MLIR and LLVM included, is hidden.
#define TARRY_API __attribute__((visibility("default")))
