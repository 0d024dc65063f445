#include "tests/simulator/cudnn/arrays.h"

#include <algorithm>
#include <limits>

#include <fmt/ranges.h>

namespace simulator::cudnn {
namespace {

/// For each element of an array of `fine`, the one that stands for it in an array of `coarse`.
std::vector<int64_t> coarse_positions(const Sizes& fine, Sizes coarse) {
  if (coarse.size() < fine.size()) coarse.insert(coarse.begin(), fine.size() - coarse.size(), 1);
  std::vector<int64_t> all = {0};
  for (size_t axis = 0; axis < fine.size(); ++axis) {
    if (fine[axis] % coarse[axis] != 0)
      violate(Fault::kMisuse, "the sizes {} do not divide {}", coarse, fine);
    const int64_t run = fine[axis] / coarse[axis];
    std::vector<int64_t> finer;
    finer.reserve(all.size() * fine[axis]);
    for (const int64_t start : all) {
      for (int64_t i = 0; i < coarse[axis]; ++i)
        finer.insert(finer.end(), run, start * coarse[axis] + i);
    }
    all = std::move(finer);
  }
  return all;
}

Sizes spatial(const Array& x) { return {x.sizes.begin() + 2, x.sizes.end()}; }

/// The position in the image that a tap meets at one place of the window, or -1 in the padding.
int64_t met_by(int64_t tap, int64_t place, const std::array<Sizes, 3>& sizes,
               const Window& window) {
  const auto& [image, taps, places] = sizes;
  int64_t position = 0;
  int64_t stride = 1;
  for (size_t axis = image.size(); axis-- > 0;) {
    const int64_t index = place % places[axis] * window.stride[axis] +
                          tap % taps[axis] * window.dilation[axis] - window.padding[axis];
    if (index < 0 || index >= image[axis]) return -1;
    position += index * stride;
    stride *= image[axis];
    place /= places[axis];
    tap /= taps[axis];
  }
  return position;
}

}  // namespace

Array broadcast(const Array& x, const Sizes& sizes) {
  if (x.sizes == sizes) return x;
  Array y(sizes);
  std::ranges::transform(coarse_positions(sizes, x.sizes), y.values.begin(),
                         [&](int64_t position) { return x.values[position]; });
  return y;
}

Array reduced(const Array& x, const Sizes& sizes, bool takes_greatest) {
  Array y(sizes);
  std::vector<double> totals(y.values.size(),
                             takes_greatest ? -std::numeric_limits<double>::infinity() : 0);
  for (auto term = x.values.begin(); const int64_t position : coarse_positions(x.sizes, sizes)) {
    double& total = totals[position];
    total = takes_greatest ? std::max<double>(total, *term) : total + *term;
    ++term;
  }
  std::ranges::copy(totals, y.values.begin());
  return y;
}

Array transposed(const Array& x) {
  const int64_t rows = x.sizes[2];
  const int64_t columns = x.sizes[3];
  Array y({x.sizes[0], x.sizes[1], columns, rows});
  for (int64_t first = 0; first < std::ssize(x.values); first += rows * columns) {
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j)
        y.values[first + j * rows + i] = x.values[first + i * columns + j];
    }
  }
  return y;
}

Array multiplied(const Array& a, const Array& b) {
  const int64_t depth = a.sizes[3];
  const int64_t columns = b.sizes[3];
  if (b.sizes[2] != depth) violate(Fault::kMisuse, "cannot multiply {} by {}", a.sizes, b.sizes);
  const Array shared = broadcast(b, {a.sizes[0], a.sizes[1], depth, columns});
  Array c({a.sizes[0], a.sizes[1], a.sizes[2], columns});
  for (int64_t row = 0; row < product(c.sizes) / columns; ++row) {
    const float* matrix = &shared.values[row / a.sizes[2] * depth * columns];
    float* sums = &c.values[row * columns];
    for (int64_t k = 0; k < depth; ++k) {
      const float factor = a.values[row * depth + k];
      for (int64_t j = 0; j < columns; ++j) sums[j] += factor * matrix[k * columns + j];
    }
  }
  return c;
}

void convolve(std::array<Array, 3>& parts, size_t computed, const Window& window) {
  const auto& [image, weight, output] = parts;
  const std::array<Sizes, 3> sizes = {spatial(image), spatial(weight), spatial(output)};
  const int64_t pixels = product(sizes[0]);
  const int64_t taps = product(sizes[1]);
  const int64_t places = product(sizes[2]);
  const int64_t channels = weight.sizes[1];
  const int64_t filters = weight.sizes[0];
  const int64_t filters_each = filters / (image.sizes[1] / channels);

  std::vector<double> sums(parts[computed].values.size());
  for (int64_t tap = 0; tap < taps; ++tap) {
    std::vector<std::array<int64_t, 2>> meetings;
    for (int64_t place = 0; place < places; ++place) {
      if (const int64_t pixel = met_by(tap, place, sizes, window); pixel >= 0)
        meetings.push_back({pixel, place});
    }
    for (int64_t plane = 0; plane < output.sizes[0] * filters; ++plane) {
      const int64_t filter = plane % filters;
      const int64_t first = plane / filters * image.sizes[1] + filter / filters_each * channels;
      for (int64_t channel = 0; channel < channels; ++channel) {
        const int64_t w = (filter * channels + channel) * taps + tap;
        for (const auto& [pixel, place] : meetings) {
          const int64_t x = (first + channel) * pixels + pixel;
          const int64_t y = plane * places + place;
          if (computed == 0) sums[x] += double{weight.values[w]} * output.values[y];
          if (computed == 1) sums[w] += double{image.values[x]} * output.values[y];
          if (computed == 2) sums[y] += double{image.values[x]} * weight.values[w];
        }
      }
    }
  }
  std::ranges::copy(sums, parts[computed].values.begin());
}

}  // namespace simulator::cudnn
