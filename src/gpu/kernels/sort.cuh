// Sorting. A block orders one part of a row in shared memory. Where there are several, a second kernel finds each
// key's place by searching the other parts. Positions break ties, so no two entries are equal.
#pragma once

#include "element.cuh"

struct alignas(16) SortEntry {
  u64 rank;  // of the key's first element
  i64 position;
};

template <class K, class Params>
class Sorter {
 public:
  DEVICE explicit Sorter(const Params& p) : p_(p) { await_inputs(p.reporter); }

  template <bool kIsWholeRow>
  DEVICE void sort_part() {
    row_ = blockIdx.x / parts();
    const Position first = blockIdx.x % parts() * K::kPart;
    SortEntry* entries = reinterpret_cast<SortEntry*>(shared_memory());
    for (int i = threadIdx.x; i < K::kPart; i += K::kThreads) {
      const bool has_rank = first + i < K::length(p_) && K::width(p_) > 0;
      entries[i] = {has_rank ? rank(first + i, 0) : ~0ULL, i64(first + i)};
    }
    // A bitonic network, just large enough for the keys.
    for (int run = 2; run < 2 * int(lesser<Position>(K::length(p_) - first, K::kPart)); run *= 2) {
      for (int gap = run / 2; gap > 0; gap /= 2) {
        sync_block();
        for (int pair = threadIdx.x; pair < K::kPart / 2; pair += K::kThreads) {
          const int low = 2 * pair - (pair & (gap - 1));
          const int high = low ^ (gap == run / 2 ? run - 1 : gap);
          const SortEntry a = entries[low];
          const SortEntry b = entries[high];
          if (precedes(b, a)) entries[low] = b, entries[high] = a;
        }
      }
    }
    sync_block();
    for (Position i = threadIdx.x; i < kept(); i += K::kThreads) {
      if constexpr (kIsWholeRow)
        K::result(p_)[row_ * K::count(p_) + i] = entries[i].position;
      else
        reinterpret_cast<SortEntry*>(K::result(p_))[blockIdx.x * kept() + i] = entries[i];
    }
  }

  DEVICE void merge_parts() {
    const Position thread = Position(blockIdx.x) * K::kThreads + threadIdx.x;
    row_ = thread / (parts() * kept());
    if (row_ >= K::rows(p_)) return;
    const SortEntry* all = reinterpret_cast<const SortEntry*>(K::sorted_parts(p_));
    const SortEntry own = all[thread];
    Position place = 0;
    for (Position part = 0; part < parts() && place < K::count(p_); ++part) {
      const SortEntry* entries = all + (row_ * parts() + part) * kept();
      Position before = 0;
      for (Position end = kept(); before < end;) {
        const Position middle = (before + end) / 2;
        if (precedes(entries[middle], own))
          before = middle + 1;
        else
          end = middle;
      }
      place += before;
    }
    if (place < K::count(p_)) K::result(p_)[row_ * K::count(p_) + place] = own.position;
  }

 private:
  DEVICE Position parts() const { return ceil_div<Position>(K::length(p_), K::kPart); }
  DEVICE Position kept() const { return lesser<Position>(K::count(p_), K::kPart); }

  // A number that orders as the element does.
  DEVICE u64 rank(Position position, Position letter) const {
    constexpr u64 kTopBit = 1ULL << 63;
    const auto x = load<1>(K::keys(p_) + Index((row_ * K::length(p_) + position) * K::width(p_) + letter))[0];
    using T = typename K::Key;
    u64 rising = 0;
    if constexpr (kFloat<T>) {
      const u64 bits = x == 0 ? 0 : with_same_bytes<u64>(double(x));
      rising = x != x ? ~0ULL : (bits & kTopBit) != 0 ? ~bits : bits | kTopBit;
    } else {
      rising = u64(x) ^ (op::kSigned<T> ? kTopBit : 0);
    }
    return K::kDescending ? ~rising : rising;
  }

  // What fills up the last part has the highest rank and the highest positions.
  DEVICE bool precedes(const SortEntry& a, const SortEntry& b) const {
    if (a.rank != b.rank) return a.rank < b.rank;
    const bool are_keys = Position(a.position) < K::length(p_) && Position(b.position) < K::length(p_);
    for (Position letter = 1; letter < K::width(p_) && are_keys; ++letter) {
      const u64 left = rank(a.position, letter);
      const u64 right = rank(b.position, letter);
      if (left != right) return left < right;
    }
    return a.position < b.position;
  }

  const Params& p_;
  Position row_;
};
