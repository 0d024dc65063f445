#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tarry::runtime::cpu {

/// How a window moves along one axis of its source.
struct Slide {
  /// The source's size. Whatever lies outside it is zero.
  int64_t extent;
  int64_t places;
  int64_t step;
  /// What each tap of the window meets at the first place.
  std::vector<int64_t> taps;
};

/// The matrix that has a row for each channel and tap, and a column for each place of the window:
/// all that a convolution multiplies by its weight, for one band of the places' rows.
///
/// Taps that lie above one another meet the same elements, some rows of places later. So they share
/// a *plane*, and the matrix's rows overlap:
///
///   plane of the left taps   0 0 0  0 a b  0 d e  0 g h  0 0 0         a b c
///   row of the top left      -------------------                from   d e f
///   row of the middle left          -------------------                g h i
///   row of the bottom left                 -------------------
class Patches {
 public:
  /// Bands are cut so as to stay in the cache, with `beside` more elements for each place.
  Patches(int64_t channels, Slide down, Slide across, int64_t beside = 0);
  /// With the same places as `other`, and in its bands.
  Patches(int64_t channels, Slide down, Slide across, const Patches& other);

  int64_t rows() const { return down_.places; }
  int64_t columns() const { return across_.places; }
  /// The rows of places in a band. The last may have fewer.
  int64_t band() const { return band_; }
  int64_t bands() const { return (rows() + band_ - 1) / band_; }
  int64_t source_elements() const { return channels_ * down_.extent * across_.extent; }
  int64_t channel_elements() const { return std::ssize(planes_) * pitch_; }
  /// Of the planes, and of some room after them that a tile may read.
  int64_t elements() const;

  /// Where one row of the matrix starts among the planes.
  int32_t start_of(int64_t channel, size_t tap_down, size_t tap_across) const;

  /// Of all rows, by channel, then by tap down, then by tap across.
  std::vector<int32_t> starts() const;

  /// Fills the planes for a band, and returns how many places that has.
  int64_t gather(const float* source, int64_t band, float* planes) const;

 private:
  /// Of a channel. It starts at that element of the source.
  struct Plane {
    int64_t top;
    int64_t left;
    friend bool operator==(const Plane&, const Plane&) = default;
  };

  void set_band(int64_t band);
  Plane plane_of(size_t tap_down, size_t tap_across) const;

  int64_t channels_;
  Slide down_;
  Slide across_;
  std::vector<Plane> planes_;
  /// The rows that a plane has beyond the band's.
  int64_t overhang_ = 0;
  int64_t band_ = 0;
  int64_t pitch_ = 0;
};

}  // namespace tarry::runtime::cpu
