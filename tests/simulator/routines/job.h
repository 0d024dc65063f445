#pragma once

#include <complex>
#include <cstring>
#include <functional>
#include <vector>

#include <cuComplex.h>

#include "tests/simulator/driver/driver.h"
#include "tests/simulator/memory/poison.h"

namespace simulator::routines {

/// Every routine computes in this. Real numbers stay real in it.
using Number = std::complex<double>;
using Numbers = std::vector<Number>;

/// A routine's access to its device's memory, while it runs.
class Job {
 public:
  Job(AddressSpace& memory, int device) : memory_(memory), device_(device) {}

  template <typename T>
  std::vector<T> read(const T* first, size_t count) {
    std::vector<T> values(count);
    const std::span<std::byte> bytes = reach(first, count, touched.reads);
    std::memcpy(static_cast<void*>(values.data()), bytes.data(), bytes.size());
    return values;
  }
  template <typename T>
  void write(T* first, const std::vector<T>& values) {
    const std::span<std::byte> bytes = reach(first, values.size(), touched.writes);
    std::memcpy(bytes.data(), values.data(), bytes.size());
  }
  template <typename T>
  void spoil(T* first, size_t count) {
    poison(reach(first, count, touched.writes));
  }

  template <typename T>
  Numbers load(const T* first, size_t count) {
    Numbers numbers;
    for (const T& each : read(first, count)) {
      if constexpr (std::is_class_v<T>) {
        numbers.emplace_back(each.x, each.y);
      } else {
        numbers.emplace_back(each);
      }
    }
    return numbers;
  }
  template <typename T>
  void store(T* first, const Numbers& numbers) {
    std::vector<T> values(numbers.size());
    for (size_t i = 0; i < values.size(); ++i) {
      if constexpr (std::is_class_v<T>) {
        values[i].x = numbers[i].real();
        values[i].y = numbers[i].imag();
      } else {
        values[i] = static_cast<T>(numbers[i].real());
      }
    }
    write(first, values);
  }

  Footprint touched;

 private:
  template <typename T>
  std::span<std::byte> reach(const T* first, size_t count, AddressSet& noted) {
    const uint64_t address = address_of(static_cast<const void*>(first));
    if (address % alignof(T) != 0)
      violate(Fault::kMisaligned, "{:#x} is not aligned to its type", address);
    noted.add({address, count * sizeof(T)});
    return memory_.bytes(address, count * sizeof(T), device_);
  }

  AddressSpace& memory_;
  int device_;
};

/// What a library's handle or plan remembers.
struct Handle {
  int device = Driver::instance().current_context().device;
  CUstream stream = nullptr;

  void submit(std::string_view name, std::function<void(Job&)> work) const {
    Driver& driver = Driver::instance();
    driver.check_current(device, "handle");
    driver.submit(stream,
                  {.name = std::string(name),
                   .run = [work = std::move(work), &memory = driver.memory, device = device] {
                     Job job(memory, device);
                     work(job);
                     return job.touched;
                   }});
  }
};

/// The frame of every function. A violation is recorded, and gives the status `kInvalid`.
template <auto kInvalid>
decltype(kInvalid) call(std::string_view function, const std::function<void()>& body) {
  using Status = decltype(kInvalid);
  Driver& driver = Driver::instance();
  const std::scoped_lock lock(driver.mutex);
  if (const auto injected = driver.ledger.count_call(function))
    return static_cast<Status>(*injected);
  try {
    body();
    return Status();
  } catch (const ViolationError& error) {
    driver.ledger.record(error.at(function));
    return kInvalid;
  }
}

inline void require(bool holds, std::string_view what) {
  if (!holds) violate(Fault::kMisuse, "{}", what);
}

}  // namespace simulator::routines
