// Elementwise steps over a whole domain, kLanes neighbouring elements to a thread.
#pragma once

#include "element.cuh"

// For skeletons with no use for fetching ahead.
template <class Steps, class Params, class... Anchor>
DEVICE auto run_steps(const Params& p, At at, const Anchor&... anchor) {
  return Steps::finish(p, at, Steps::fetch(p, at), Steps::fetch_column(p, at), anchor...);
}

template <class K, class Params>
DEVICE void map_kernel(const Params& p) {
  using Steps = typename K::Steps;
  const Position thread = in_turn<Position>(p.reporter, blockIdx.x, gridDim.x) * K::kThreads + threadIdx.x;
  const Position first = thread / K::rows(p) * Steps::kLanes;
  const At at{0, thread % K::rows(p), lesser(first, K::columns(p) - Steps::kLanes)};
  const auto factors = Steps::fetch_column(p, at);
  await_inputs(p.reporter);
  if (first < K::columns(p)) Steps::finish(p, at, Steps::fetch(p, at), factors);
}

// Scatter's store. Elements narrower than a word are swapped with their whole word, so neighbours are not lost.
template <class T, class Combine>
DEVICE void combine_atomically(T* address, Computed<T> value, Combine combine) {
  using Word = typename Choose<sizeof(T) == 8, u64, u32>::Type;
  constexpr Word kMask = ~Word(0) >> (sizeof(Word) - sizeof(T)) * 8;
  const u64 byte = reinterpret_cast<u64>(address) % sizeof(Word);
  Word* word = reinterpret_cast<Word*>(reinterpret_cast<char*>(address) - byte);
  for (Word expected = *word;;) {
    const T combined = narrow<T>(combine(widen(with_same_bytes<T>(expected >> byte * 8)), value));
    const Word changed = (expected & ~(kMask << byte * 8)) | with_same_bytes<Word>(combined) << byte * 8;
    const Word found = compare_and_swap(word, expected, changed);
    if (found == expected) return;
    expected = found;
  }
}
