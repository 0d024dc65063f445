#include "tests/oracle/layers.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "tests/oracle/arithmetic.h"

namespace tarry::oracle {
namespace {

using graph::Attention;
using graph::Convolution;
using Reals = std::vector<double>;

double real(graph::Word word) { return std::bit_cast<double>(word); }

Value words(const Reals& reals) {
  Value value(reals.size());
  std::ranges::transform(reals, value.begin(), std::bit_cast<graph::Word, double>);
  return value;
}

Dims index_at(int64_t position, Dims sizes) {
  for (size_t axis = sizes.size(); axis-- > 0;)
    position /= std::exchange(sizes[axis], position % sizes[axis]);
  return sizes;
}

/// Of the element of the image that a weight meets on its way to an output, or -1 in the padding.
int64_t image_position(const Convolution& form, const Dims& output, const Dims& weight) {
  const auto& [image_sizes, weight_sizes, output_sizes] = form.sizes;
  const int64_t group = output[1] / (weight_sizes[0] / form.groups);
  int64_t position = output[0] * image_sizes[1] + group * weight_sizes[1] + weight[1];
  for (size_t axis = 0; axis < form.rank(); ++axis) {
    const int64_t index = output[axis + 2] * form.stride[axis] +
                          weight[axis + 2] * form.dilation[axis] - form.padding[axis];
    if (index < 0 || index >= image_sizes[axis + 2]) return -1;
    position = position * image_sizes[axis + 2] + index;
  }
  return position;
}

/// One query of one head.
class Row {
 public:
  Row(const Attention& form, std::span<const graph::Type> types, std::span<const Value> operands,
      int64_t row)
      : form_(form),
        types_(types),
        operands_(operands),
        row_(row),
        keys_(types[Attention::kKey].sizes[2]) {
    const Dims& query = types[Attention::kQuery].sizes;
    first_key_ = row / query[2] / (query[1] / types[Attention::kKey].sizes[1]) * keys_;
    for (int64_t key = 0; key < keys_; ++key) shares_.push_back(score(key, row % query[2]));
    const double greatest = std::ranges::max(shares_);
    for (double& share : shares_) share = greatest == -INFINITY ? 0 : std::exp(share - greatest);
    const double total = std::reduce(shares_.begin(), shares_.end());
    for (double& share : shares_) share = total == 0 ? 0 : share / total;
  }

  void forward(Reals& result) const {
    for (int64_t key = 0; key < keys_; ++key)
      add(result, row_, shares_[key] * keep(key), Attention::kValue, first_key_ + key);
  }

  void backward(std::vector<Reals>& gradients) const {
    Reals by_share;
    for (int64_t key = 0; key < keys_; ++key)
      by_share.push_back(keep(key) * dot(Attention::kGradient, Attention::kValue, key));
    const double mean = std::inner_product(shares_.begin(), shares_.end(), by_share.begin(), 0.0);
    for (int64_t key = 0; key < keys_; ++key) {
      const double by_score = shares_[key] * (by_share[key] - mean);
      add(gradients[0], row_, by_score * scale(), Attention::kKey, first_key_ + key);
      add(gradients[1], first_key_ + key, by_score * scale(), Attention::kQuery, row_);
      add(gradients[2], first_key_ + key, shares_[key] * keep(key), Attention::kGradient, row_);
      if (gradients.size() > 3) gradients[3][row_ * keys_ + key] = by_score;
    }
  }

 private:
  double scale() const { return real(operands_[Attention::kScale][0]); }

  double dot(size_t of_query, size_t of_key, int64_t key) const {
    const int64_t width = types_[of_query].sizes[3];
    double sum = 0;
    for (int64_t i = 0; i < width; ++i)
      sum += real(operands_[of_query][row_ * width + i]) *
             real(operands_[of_key][(first_key_ + key) * width + i]);
    return sum;
  }

  /// Adds a multiple of a row of an operand to a row of `sums`.
  void add(Reals& sums, int64_t to, double factor, size_t operand, int64_t from) const {
    const int64_t width = types_[operand].sizes[3];
    for (int64_t i = 0; i < width; ++i)
      sums[to * width + i] += factor * real(operands_[operand][from * width + i]);
  }

  double score(int64_t key, int64_t query) const {
    if (form_.causal && key > query) return -INFINITY;
    const double plain = scale() * dot(Attention::kQuery, Attention::kKey, key);
    if (operands_.size() == form_.mask_operand()) return plain;
    const graph::Word mask = operands_.back()[row_ * keys_ + key];
    if (types_.back().dtype != kBool) return plain + real(mask);
    return mask != 0 ? plain : -INFINITY;
  }

  double keep(int64_t key) const {
    if (!form_.drops) return 1;
    const auto bits = static_cast<uint64_t>(compute(
        graph::Op::Philox, kInt64, kInt64,
        {row_ * keys_ + key, operands_[Attention::kSeed][0], operands_[Attention::kCounter][0]}));
    const double rate = real(operands_[Attention::kRate][0]);
    return std::ldexp(static_cast<double>(bits >> 40), -24) >= rate ? 1 / (1 - rate) : 0;
  }

  Attention form_;
  std::span<const graph::Type> types_;
  std::span<const Value> operands_;
  int64_t row_;
  int64_t keys_;
  int64_t first_key_;
  Reals shares_;
};

}  // namespace

Value convolve(const Convolution& form, const Value& first, const Value& second) {
  const auto& [image, weight, output] = form.sizes;
  const int64_t filter_size = graph::numel(weight) / weight[0];
  Reals sums(graph::numel(form.sizes[form.computed]));
  for (int64_t out = 0; out < graph::numel(output); ++out) {
    const Dims place = index_at(out, output);
    for (int64_t tap = place[1] * filter_size; tap < (place[1] + 1) * filter_size; ++tap) {
      const std::array positions = {image_position(form, place, index_at(tap, weight)), tap, out};
      if (positions[0] < 0) continue;
      sums[positions[form.computed]] +=
          real(first[positions[form.operands()[0]]]) * real(second[positions[form.operands()[1]]]);
    }
  }
  return words(sums);
}

std::vector<Value> attend(const Attention& form, std::span<const graph::Type> types,
                          std::span<const Value> operands) {
  std::vector<Reals> sums;
  for (const graph::Type& type : form.result_types("oracle", types))
    sums.emplace_back(type.numel());
  for (int64_t number = 0; number < graph::product(types[0].sizes, 0, 3); ++number) {
    const Row row(form, types, operands, number);
    form.backward ? row.backward(sums) : row.forward(sums[0]);
  }
  std::vector<Value> results(sums.size());
  std::ranges::transform(sums, results.begin(), words);
  return results;
}

}  // namespace tarry::oracle
