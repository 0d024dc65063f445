#pragma once

#include <cstdint>
#include <list>
#include <unordered_map>
#include <utility>
#include <vector>

namespace tarry {

/// A map of bounded total weight, which drops what was least recently used.
template <typename Key, typename Value>
class LruCache {
 public:
  explicit LruCache(int64_t capacity) : capacity_(capacity) {}

  /// Null on a miss. The pointer lasts until the next insertion.
  Value* find(const Key& key) {
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return &found->second->value;
  }

  /// Replaces any value under `key`. The newest entry stays even if it alone is too heavy.
  Value& insert(const Key& key, Value value, int64_t weight) {
    remove(key);
    entries_.push_front({key, std::move(value), weight});
    index_.emplace(key, entries_.begin());
    weight_ += weight;
    while (weight_ > capacity_ && entries_.size() > 1) erase(std::prev(entries_.end()));
    return entries_.front().value;
  }

  void remove(const Key& key) {
    if (const auto found = index_.find(key); found != index_.end()) erase(found->second);
  }

  /// Up to `count` values, the most recently used first.
  std::vector<const Value*> recent(size_t count) const {
    std::vector<const Value*> values;
    for (auto entry = entries_.begin(); entry != entries_.end() && values.size() < count; ++entry) {
      values.push_back(&entry->value);
    }
    return values;
  }

 private:
  struct Entry {
    Key key;
    Value value;
    int64_t weight;
  };
  using Position = std::list<Entry>::iterator;

  void erase(Position entry) {
    weight_ -= entry->weight;
    index_.erase(entry->key);
    entries_.erase(entry);
  }

  int64_t capacity_;
  int64_t weight_ = 0;
  std::list<Entry> entries_;
  std::unordered_map<Key, Position> index_;
};

}  // namespace tarry
