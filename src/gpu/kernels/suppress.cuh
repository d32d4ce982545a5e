// Non-maximum suppression. A block takes one class of one image, and its boxes a tile at a time by falling score.
// Each thread tests its box against those already chosen and against the rest of the tile; the first thread then
// chooses among the survivors in order.
#pragma once

#include "element.cuh"

template <class K, class Params>
class Suppressor {
  static constexpr int kTile = K::kThreads;
  static constexpr int kWords = kTile / 32;
  using Box = Pack<float, 4>;
  struct Shared {
    Box boxes[kTile];
    u32 covers[kTile][kWords];  // a bit for each later box that this one would suppress
    int is_alive[kTile];
    int places[kTile];
    int chosen_in_tile;
  };

 public:
  DEVICE explicit Suppressor(const Params& p)
      : p_(p),
        shared_(*reinterpret_cast<Shared*>(shared_memory())),
        chosen_(K::result(p) + Position(blockIdx.x) * K::count(p)) {
    await_inputs(p.reporter);
    threshold_ = widen(*K::threshold(p));
  }

  DEVICE void run() {
    const Position row = Position(blockIdx.x) * K::length(p_);
    Position found = 0;
    for (Position first = 0; first < K::length(p_) && found < K::count(p_); first += kTile) {
      const i64 position = K::order(p_)[row + lesser<Position>(first + threadIdx.x, K::length(p_) - 1)];
      const Box own = box(position);
      const bool is_candidate = first + threadIdx.x < K::length(p_) && !op::isnan(widen(K::scores(p_)[row + position]));
      const bool is_alive = survives_chosen(own, found, is_candidate);
      compare_within_tile(own, is_alive);
      if (threadIdx.x == 0) choose();
      sync_block();
      const int place = shared_.places[threadIdx.x];
      if (place >= 0 && found + place < K::count(p_)) chosen_[found + place] = position;
      found += shared_.chosen_in_tile;
      sync_block();
    }
    for (Position i = found + threadIdx.x; i < K::count(p_); i += kTile) chosen_[i] = -1;
  }

 private:
  DEVICE Box box(i64 position) const {
    const auto sides = load<4>(K::boxes(p_) + (blockIdx.x / K::classes(p_) * K::length(p_) + position) * 4);
    return {{sides[0], sides[1], sides[2], sides[3]}};
  }
  DEVICE static float area(const Box& box) { return op::mul(box[2] - box[0], box[3] - box[1]); }
  DEVICE bool overlap(const Box& later, const Box& earlier) const {
    Box common;
    UNROLL for (int i = 0; i < 4; ++i) common[i] =
        (i < 2 ? later[i] < earlier[i] : earlier[i] < later[i]) ? earlier[i] : later[i];
    if (common[2] <= common[0] || common[3] <= common[1]) return false;
    return area(common) / (area(later) + area(earlier) - area(common)) > threshold_;
  }

  DEVICE bool survives_chosen(const Box& own, Position found, bool is_alive) const {
    for (Position first = 0; first < found; first += kTile) {
      if (first + threadIdx.x < found) shared_.boxes[threadIdx.x] = box(chosen_[first + threadIdx.x]);
      sync_block();
      const int count = int(lesser<Position>(found - first, kTile));
      for (int i = 0; i < count && is_alive; ++i) is_alive = !overlap(own, shared_.boxes[i]);
      sync_block();
    }
    return is_alive;
  }

  DEVICE void compare_within_tile(const Box& own, bool is_alive) const {
    shared_.boxes[threadIdx.x] = own;
    shared_.is_alive[threadIdx.x] = is_alive;
    shared_.places[threadIdx.x] = -1;
    sync_block();
    for (int word = 0; word < kWords && is_alive; ++word) {
      u32 bits = 0;
      for (int bit = 0; bit < 32 && word >= threadIdx.x / 32; ++bit) {
        const int other = word * 32 + bit;
        if (other > threadIdx.x && shared_.is_alive[other] && overlap(shared_.boxes[other], own)) bits |= 1U << bit;
      }
      shared_.covers[threadIdx.x][word] = bits;
    }
    sync_block();
  }

  DEVICE void choose() const {
    u32 covered[kWords] = {};
    int count = 0;
    UNROLL for (int word = 0; word < kWords; ++word) {
      NO_UNROLL for (int bit = 0; bit < 32; ++bit) {
        const int i = word * 32 + bit;
        if (!shared_.is_alive[i] || (covered[word] >> bit & 1) != 0) continue;
        shared_.places[i] = count++;
        UNROLL for (int later = word; later < kWords; ++later) covered[later] |= shared_.covers[i][later];
      }
    }
    shared_.chosen_in_tile = count;
  }

  const Params& p_;
  Shared& shared_;
  i64* chosen_;
  float threshold_;
};
