// Pooling and depthwise convolution: a thread takes kLanes channels of one position, and visits its taps.
#pragma once

#include "map.cuh"
#include "operand.cuh"
#include "reducers.cuh"

template <class K, class Params>
DEVICE void window_kernel(const Params& p) {
  using Input = typename K::Input;
  using Epilogue = typename K::Epilogue;
  using Reducer = typename K::Reducer;
  using Value = typename Epilogue::Anchor;
  constexpr int kLanes = Epilogue::kLanes;

  const Position thread = Position(blockIdx.x) * K::kThreads + threadIdx.x;
  const Position groups = K::columns(p) / kLanes;
  const At at{0, thread / groups, thread % groups * kLanes};
  const auto row = Input::row(p, at);
  const auto factors = Epilogue::fetch_column(p, at);
  // A small filter waits in registers.
  constexpr int kKeptTaps = K::kWeighted && K::kTaps == K::kTapsAtOnce ? K::kTaps : 0;
  Stored<typename Input::Stored, kLanes> kept[kKeptTaps + 1];
  if constexpr (K::kWeighted) {
    const auto* filter = K::weights(p) + at.column;
    UNROLL for (int tap = 0; tap < kKeptTaps; ++tap) kept[tap] = load<kLanes>(filter + tap * K::columns(p));
    for (Position tap = at.row + kKeptTaps; tap < K::kTaps; tap += K::rows(p))
      prefetch_line(filter + tap * K::columns(p));
  }
  await_inputs(p.reporter);
  if (at.row >= K::rows(p)) return;

  const auto fetched = Epilogue::fetch(p, at);
  Pack<Value, kLanes> results;
  UNROLL for (int lane = 0; lane < kLanes; ++lane) results[lane] = Reducer::start();
  Position count = 0;
  for (int first = 0; first < K::kTaps; first += K::kTapsAtOnce) {
    Stored<typename Input::Stored, kLanes> x[K::kTapsAtOnce];
    bool inside[K::kTapsAtOnce];
    UNROLL for (int i = 0; i < K::kTapsAtOnce; ++i) {
      const auto tap = Input::tap(p, first + i);
      inside[i] = is_inside<Input>(p, row, tap);
      x[i] = {};
      if (inside[i]) x[i] = load<kLanes>(Input::data(p) + (row.offset + tap.offset + Index(at.column)));
    }
    UNROLL for (int i = 0; i < K::kTapsAtOnce; ++i) {
      if constexpr (K::kWeighted) {
        const auto weights =
            kKeptTaps > 0 ? kept[i] : load<kLanes>(K::weights(p) + (first + i) * K::columns(p) + at.column);
        UNROLL for (int lane = 0; lane < kLanes; ++lane) results[lane] += Value(x[i][lane]) * Value(weights[lane]);
      } else if (inside[i]) {
        ++count;
        UNROLL for (int lane = 0; lane < kLanes; ++lane) results[lane] = Reducer::merge(results[lane], x[i][lane]);
      }
    }
  }
  UNROLL for (int lane = 0; lane < kLanes; ++lane) results[lane] = Reducer::result(results[lane], count);
  Epilogue::finish(p, at, fetched, factors, results);
}
