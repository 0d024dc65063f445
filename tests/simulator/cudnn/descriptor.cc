#include "tests/simulator/cudnn/descriptor.h"

namespace simulator::cudnn {
namespace {

template <class T>
T next(std::istream& text) {
  int64_t number = 0;
  text >> number;
  return static_cast<T>(number);
}

}  // namespace

const Descriptor::Attribute& Descriptor::at(Name name) const {
  const auto found = attributes.find(name);
  if (found == attributes.end())
    violate(Fault::kMisuse, "the attribute {} is not set", static_cast<int>(name));
  return found->second;
}

void Descriptor::write(std::ostream& text) const {
  text << type << ' ' << attributes.size() << ' ';
  for (const auto& [name, attribute] : attributes) {
    text << name << ' ' << attribute.count << ' ' << attribute.bytes.size() << ' ';
    for (const unsigned char byte : attribute.bytes) text << int{byte} << ' ';
    text << attribute.parts.size() << ' ';
    for (const Shared& part : attribute.parts) part->write(text);
  }
}

Descriptor Descriptor::read(std::istream& text) {
  Descriptor descriptor{.type = next<cudnnBackendDescriptorType_t>(text), .is_final = true};
  for (auto left = next<size_t>(text); left > 0 && text; --left) {
    Attribute& attribute = descriptor.attributes[next<Name>(text)];
    attribute.count = next<int64_t>(text);
    for (auto bytes = next<size_t>(text); bytes > 0 && text; --bytes)
      attribute.bytes.push_back(next<unsigned char>(text));
    for (auto parts = next<size_t>(text); parts > 0 && text; --parts)
      attribute.parts.push_back(std::make_shared<Descriptor>(read(text)));
  }
  return descriptor;
}

size_t bytes_of(cudnnBackendAttributeType_t type) {
  switch (type) {
    case CUDNN_TYPE_BOOLEAN:
    case CUDNN_TYPE_CHAR:
      return 1;
    case CUDNN_TYPE_DOUBLE:
    case CUDNN_TYPE_HANDLE:
    case CUDNN_TYPE_INT64:
    case CUDNN_TYPE_VOID_PTR:
      return 8;
    default:
      return 4;
  }
}

}  // namespace simulator::cudnn
