#pragma once

#include "tarry/distributed.h"

namespace tarry::test {

/// This process as the first of two ranks, of which the second always holds the same values. On a
/// GPU, where NCCL would wait for the second, it is a rank on its own.
distributed::ProcessGroup twin_ranks();

}  // namespace tarry::test
