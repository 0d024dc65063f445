// Loads a safetensors file, and saves each tensor beside twice its value in float64.

#include <iostream>

#include <tarry/tarry.h>

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  tarry::TensorMap tensors;
  for (const auto& [name, tensor] : tarry::load(argv[1])) {
    tensors[name] = tensor;
    tensors["twice " + name] = tensor.to(tarry::kFloat64) * 2;
  }
  tarry::save(tensors, argv[2]);
  return 0;
} catch (const tarry::Error& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
