#pragma once

namespace tarry::lowering {

struct Options {
  bool donate = true;
};

}  // namespace tarry::lowering
