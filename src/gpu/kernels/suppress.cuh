// Non-maximum suppression. A block takes one class of one image, and its boxes a tile at a time by falling score.
// Several helpers test each box of the tile, against those already chosen and then against the rest of the tile. The
// first thread then chooses among the survivors in order.
#pragma once

#include "element.cuh"

template <class K, class Params>
class Suppressor {
  static constexpr int kTile = K::kTile;
  static constexpr int kHelpers = K::kThreads / kTile;
  static constexpr int kWords = kTile / 32;
  using Box = Pack<float, 4>;
  struct Shared {
    Box boxes[K::kThreads];
    u32 covers[kTile][kWords];    // a bit for each box of the tile that this one overlaps, from its own word on
    u32 alive[kHelpers][kWords];  // a bit for each box that the helper has not ruled out
    int places[kTile];
    int chosen_in_tile;
  };
  static_assert(sizeof(Shared) <= K::kSharedBytes);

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
      const i64 position = K::order(p_)[row + lesser<Position>(first + place_in_tile(), K::length(p_) - 1)];
      const Box own = box(position);
      const bool is_candidate =
          first + place_in_tile() < K::length(p_) && !op::isnan(widen(K::scores(p_)[row + position]));
      const bool is_alive = survives_chosen(own, found, is_candidate);
      compare_within_tile(own, is_alive);
      if (threadIdx.x == 0) choose();
      sync_block();
      const int place = helper() == 0 ? shared_.places[threadIdx.x] : -1;
      if (place >= 0 && found + place < K::count(p_)) chosen_[found + place] = position;
      found += shared_.chosen_in_tile;
      sync_block();
    }
    for (Position i = found + threadIdx.x; i < K::count(p_); i += K::kThreads) chosen_[i] = -1;
  }

 private:
  DEVICE static int place_in_tile() { return threadIdx.x % kTile; }
  DEVICE static int helper() { return threadIdx.x / kTile; }

  DEVICE Box box(i64 position) const {
    const auto sides = load<4>(K::boxes(p_) + (blockIdx.x / K::classes(p_) * K::length(p_) + position) * 4);
    return {{sides[0], sides[1], sides[2], sides[3]}};
  }
  DEVICE static float area(const Box& box) { return op::mul(box[2] - box[0], box[3] - box[1]); }
  DEVICE bool overlap(const Box& later, const Box& earlier) const {
    Box common;
    UNROLL for (int i = 0; i < 4; ++i) common[i] = i < 2 ? fmaxf(later[i], earlier[i]) : fminf(later[i], earlier[i]);
    const float both = area(common);
    const float either = area(later) + area(earlier) - both;
    // Nearly all pairs end here, so a warp seldom divides.
    if ((common[2] <= common[0]) | (common[3] <= common[1]) | (both < 0.99F * fmaxf(threshold_, 0) * either))
      return false;
    return both / either > threshold_;
  }

  // Against this helper's share.
  DEVICE bool survives_chosen(const Box& own, Position found, bool is_alive) const {
    constexpr int kAtOnce = 8;
    for (Position first = 0; first < found; first += K::kThreads) {
      const int count = int(lesser<Position>(found - first, K::kThreads));
      shared_.boxes[threadIdx.x] = threadIdx.x < count ? box(chosen_[first + threadIdx.x]) : Box{};
      sync_block();
      NO_UNROLL for (int i = helper() * kAtOnce; i < count && is_alive; i += kHelpers * kAtOnce) {
        UNROLL for (int j = 0; j < kAtOnce; ++j) is_alive &= !overlap(own, shared_.boxes[i + j]);
      }
      sync_block();
    }
    return is_alive;
  }

  DEVICE void compare_within_tile(const Box& own, bool is_alive) const {
    const int own_word = place_in_tile() / 32;
    u32 alive = is_alive ? 1U << threadIdx.x % 32 : 0;
    UNROLL for (int mask = 1; mask < 32; mask *= 2) alive |= shuffle_bits_xor(alive, mask);
    if (threadIdx.x % 32 == 0) shared_.alive[helper()][own_word] = alive;
    if (helper() == 0) {
      shared_.boxes[threadIdx.x] = own;
      shared_.places[threadIdx.x] = -1;
    }
    sync_block();
    NO_UNROLL for (int word = own_word + helper(); word < kWords && is_alive; word += kHelpers) {
      u32 bits = 0;
      UNROLL for (int bit = 0; bit < 32; ++bit) bits |= u32(overlap(shared_.boxes[word * 32 + bit], own)) << bit;
      shared_.covers[place_in_tile()][word] = bits;
    }
    sync_block();
  }

  DEVICE void choose() const {
    u32 open[kWords];
    UNROLL for (int word = 0; word < kWords; ++word) {
      open[word] = ~0U;
      UNROLL for (int i = 0; i < kHelpers; ++i) open[word] &= shared_.alive[i][word];
    }
    int count = 0;
    UNROLL for (int word = 0; word < kWords; ++word) {
      NO_UNROLL for (int bit = 0; bit < 32 && open[word] >> bit != 0; ++bit) {
        if ((open[word] >> bit & 1) == 0) continue;
        const int i = word * 32 + bit;
        shared_.places[i] = count++;
        UNROLL for (int later = word; later < kWords; ++later) open[later] &= ~shared_.covers[i][later];
      }
    }
    shared_.chosen_in_tile = count;
  }

  const Params& p_;
  Shared& shared_;
  i64* chosen_;
  float threshold_;
};
