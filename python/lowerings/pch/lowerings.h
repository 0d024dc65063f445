// Precompiled for every lowering.
#include <cmath>
#include <functional>
#include <optional>
#include <variant>
#include <vector>

#include <fmt/format.h>
#include <google/protobuf/message.h>
