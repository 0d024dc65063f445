#pragma once

#include <cstring>
#include <istream>
#include <map>
#include <memory>
#include <ostream>
#include <vector>

#include <cudnn.h>

#include "tests/simulator/violation_error.h"

namespace simulator::cudnn {

/// Every kind of cuDNN's descriptors is a set of attributes, some of which are other descriptors.
struct Descriptor {
  using Name = cudnnBackendAttributeName_t;
  using Shared = std::shared_ptr<const Descriptor>;

  struct Attribute {
    int64_t count = 0;
    std::vector<unsigned char> bytes;
    std::vector<Shared> parts;
  };

  cudnnBackendDescriptorType_t type{};
  bool is_final = false;
  std::map<Name, Attribute> attributes;

  bool has(Name name) const { return attributes.contains(name); }
  /// It must be there.
  const Attribute& at(Name name) const;

  template <class T>
  std::vector<T> list(Name name) const {
    const Attribute& attribute = at(name);
    if (attribute.bytes.size() != attribute.count * sizeof(T))
      violate(Fault::kMisuse, "the attribute {} has the wrong type", static_cast<int>(name));
    std::vector<T> values(attribute.count);
    std::memcpy(static_cast<void*>(values.data()), attribute.bytes.data(), attribute.bytes.size());
    return values;
  }
  template <class T>
  T get(Name name) const {
    return list<T>(name).at(0);
  }
  bool flag(Name name) const { return has(name) && get<unsigned char>(name) != 0; }
  const Descriptor& part(Name name) const { return *at(name).parts.at(0); }

  template <class T>
  void set(Name name, const std::vector<T>& values) {
    const auto* first = reinterpret_cast<const unsigned char*>(values.data());
    attributes[name] = {.count = std::ssize(values),
                        .bytes = {first, first + values.size() * sizeof(T)}};
  }
  void set_parts(Name name, const std::vector<Shared>& parts) {
    attributes[name] = {.count = std::ssize(parts), .parts = parts};
  }

  void write(std::ostream& text) const;
  /// The stream fails if it holds no descriptor.
  static Descriptor read(std::istream& text);
};

/// Of one element of an attribute.
size_t bytes_of(cudnnBackendAttributeType_t type);

}  // namespace simulator::cudnn
