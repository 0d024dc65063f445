#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tarry::runtime {

/// The collectives that a group's ranks have agreed on, and which one comes next if they repeat.
/// Every rank has the same history, and so expects the same.
class History {
 public:
  struct Entry {
    std::string text;
    /// In the order of recording. A dropped collective leaves a gap.
    int64_t place = 0;
  };

  /// Null unless the history ends in the same run of collectives twice over.
  const Entry* expected() const {
    return period_ > 0 ? &entries_[entries_.size() - period_] : nullptr;
  }
  /// How many there have been.
  int64_t count() const { return forgotten_ + std::ssize(entries_); }
  /// By that count. Null if it is not among the latest few thousand.
  const Entry* find(int64_t number) const;
  void add(Entry entry);

 private:
  size_t longest_period() const;

  std::vector<Entry> entries_;
  std::vector<size_t> hashes_;
  int64_t forgotten_ = 0;
  size_t period_ = 0;
};

}  // namespace tarry::runtime
