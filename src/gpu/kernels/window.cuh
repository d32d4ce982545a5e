// Pooling and depthwise convolution. A thread takes kLanes channels of kSpan neighbouring positions, whose windows it
// reads as one wider window. That has kLines lines of taps along the last axis.
#pragma once

#include "map.cuh"
#include "operand.cuh"
#include "reducers.cuh"

template <class K, class Params>
class Window {
  using Input = typename K::Input;
  using Epilogue = typename K::Epilogue;
  using Reducer = typename K::Reducer;
  using Value = typename Epilogue::Anchor;
  static constexpr int kLanes = Epilogue::kLanes;
  using Channels = Stored<typename Input::Stored, kLanes>;
  static constexpr int kWide = K::kTapsInLine + (K::kSpan - 1) * K::kStride;
  // A filter that is read in one go waits in registers.
  static constexpr bool kKeepsFilter = K::kWeighted && K::kLinesAtOnce == K::kLines;

 public:
  DEVICE explicit Window(const Params& p) : p_(p) {
    const Position thread = in_turn<Position>(p.reporter, blockIdx.x, gridDim.x) * K::kThreads + threadIdx.x;
    const Position groups = K::columns(p) / kLanes;
    at_ = {0, thread / groups, thread % groups * kLanes};
    site_ = Input::row(p, at_);
  }

  DEVICE void run() {
    const auto factors = Epilogue::fetch_column(p_, at_);
    if constexpr (kKeepsFilter) {
      UNROLL for (int tap = 0; tap < K::kLines * K::kTapsInLine; ++tap) filter_[tap] = weights(tap);
    }
    await_inputs(p_.reporter);
    if (at_.row >= K::rows(p_)) return;

    const Position spans = ceil_div<Position>(K::width(p_), K::kSpan);
    const Position x = at_.row % spans * K::kSpan;
    At at{0, K::kSpan == 1 ? at_.row : at_.row / spans * K::width(p_) + x, at_.column};
    auto fetched = Epilogue::fetch(p_, at);
    UNROLL for (int i = 0; i < K::kSpan * kLanes; ++i) results_[i / kLanes][i % kLanes] = Reducer::start();
    NO_UNROLL for (int line = 0; line < K::kLines; line += K::kLinesAtOnce) add_lines(line);
    UNROLL for (int i = 0; i < K::kSpan; ++i, ++at.row) {
      if (i > 0 && x + i >= K::width(p_)) return;
      if (i > 0) fetched = Epilogue::fetch(p_, at);
      UNROLL for (int lane = 0; lane < kLanes; ++lane) results_[i][lane] =
          Reducer::result(results_[i][lane], counts_[i]);
      Epilogue::finish(p_, at, fetched, factors, results_[i]);
    }
  }

 private:
  DEVICE Channels weights(int tap) const { return load<kLanes>(K::weights(p_) + tap * K::columns(p_) + at_.column); }

  DEVICE void add_lines(int first) {
    Channels x[K::kLinesAtOnce * kWide];
    bool inside[K::kLinesAtOnce * kWide];
    UNROLL for (int i = 0; i < K::kLinesAtOnce * kWide; ++i) {
      const auto tap = Input::tap(p_, Position(first + i / kWide) * kWide + i % kWide);
      inside[i] = is_inside<Input>(p_, site_, tap);
      x[i] = {};
      if (inside[i]) x[i] = load<kLanes>(Input::data(p_) + (site_.offset + tap.offset + Index(at_.column)));
    }
    UNROLL for (int tap = 0; tap < K::kLinesAtOnce * K::kTapsInLine; ++tap) {
      Channels weight;
      if constexpr (K::kWeighted) weight = kKeepsFilter ? filter_[tap] : weights(first * K::kTapsInLine + tap);
      UNROLL for (int position = 0; position < K::kSpan; ++position) {
        const int i = tap / K::kTapsInLine * kWide + tap % K::kTapsInLine + position * K::kStride;
        auto& result = results_[position];
        if constexpr (K::kWeighted) {
          UNROLL for (int lane = 0; lane < kLanes; ++lane) result[lane] += Value(x[i][lane]) * Value(weight[lane]);
        } else if (inside[i]) {
          ++counts_[position];
          UNROLL for (int lane = 0; lane < kLanes; ++lane) result[lane] = Reducer::merge(result[lane], x[i][lane]);
        }
      }
    }
  }

  const Params& p_;
  At at_;  // its row counts spans
  Site<Input::kSpatial> site_;
  Channels filter_[K::kLinesAtOnce * K::kTapsInLine];
  Pack<Value, kLanes> results_[K::kSpan];
  Position counts_[K::kSpan] = {};
};
