#include "dataset.h"

#include <algorithm>
#include <stdexcept>
#include <vector>

#include <fmt/format.h>

#include "idx_file.h"

namespace fashion_mnist {
namespace {

namespace fs = std::filesystem;

/// Some unzip tools write "images.idx3-ubyte" for "images-idx3-ubyte".
IdxFile find(const fs::path& folder, const std::string& stem, int rank) {
  for (const char separator : {'-', '.'}) {
    for (const char* suffix : {"", ".gz"}) {
      const fs::path path =
          folder / fmt::format("{}{}idx{}-ubyte{}", stem, separator, rank, suffix);
      if (fs::is_regular_file(path)) return {path, rank};
    }
  }
  throw std::runtime_error(fmt::format("{}-idx{}-ubyte is missing, with or without .gz",
                                       (folder / stem).string(), rank));
}

}  // namespace

Dataset load(const fs::path& folder, const std::string& split) {
  const IdxFile images = find(folder, split + "-images", 3);
  const IdxFile labels = find(folder, split + "-labels", 1);
  const int64_t count = images.sizes[0];
  if (labels.sizes[0] != count) {
    labels.fail(fmt::format("has {} labels for {} images", labels.sizes[0], count));
  }
  if (const int largest = std::ranges::max(labels.bytes); largest >= kClasses) {
    labels.fail(fmt::format("has the label {}, but there are {} classes", largest, kClasses));
  }

  std::vector<float> pixels(images.bytes.begin(), images.bytes.end());
  for (float& pixel : pixels) pixel /= 255;
  return {.images = tarry::tensor(pixels, {count, images.sizes[1] * images.sizes[2]}),
          .labels = tarry::tensor(std::vector<int64_t>(labels.bytes.begin(), labels.bytes.end()))};
}

}  // namespace fashion_mnist
