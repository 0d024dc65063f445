#include "lazy/recording/recycling.h"

namespace tarry::lazy {

void* Recycler::allocate_fresh(size_t bytes) {
  constexpr size_t kMaxKeptBytes = size_t{16} << 20;

  // The lists have no destructor of their own, so that a tensor in a static can still be freed.
  struct Lease {
    Lease() { mine().room = kMaxKeptBytes; }
    ~Lease() {
      for (Block*& first : mine().first) {
        while (first != nullptr) ::operator delete(std::exchange(first, first->next));
      }
      mine().room = 0;
    }
  };
  static thread_local const Lease lease;
  return ::operator new(rounded(bytes));
}

}  // namespace tarry::lazy
