// Kernels that work along rows: reduce, scan, softmax and normalise. kTeam threads share a row. They are neighbours
// where the row is contiguous; with kAcross, neighbouring threads take neighbouring rows.
// A long row has kParts parts, each with its own team.
#pragma once

#include "map.cuh"
#include "reducers.cuh"

template <class K, class Params>
class RowTeam {
 public:
  using Value = typename K::Value;
  using Prologue = typename K::Prologue;
  using Epilogue = typename K::Epilogue;
  static constexpr int kLanes = Prologue::kLanes;
  static constexpr int kRows = K::kThreads / K::kTeam;
  static constexpr int kSpan = K::kTeam * kLanes;
  using Values = Pack<Value, kLanes>;

  DEVICE explicit RowTeam(const Params& p)
      : p_(p),
        member_(K::kAcross ? threadIdx.x / kRows : threadIdx.x % K::kTeam),
        slot_(K::kAcross ? threadIdx.x % kRows : threadIdx.x / K::kTeam) {
    const Position team = in_turn<Position>(p.reporter, blockIdx.x, gridDim.x) * kRows + slot_;
    row_ = K::kTeamsInRow == 1 ? team : team % K::rows(p);
    part_ = K::kTeamsInRow == 1 ? 0 : team / K::rows(p);
    // Threads past the last row see an empty one, and still take part in the shuffles and barriers.
    has_row_ = team < K::rows(p) * K::kTeamsInRow;
    columns_ = has_row_ ? K::columns(p) : 0;
    if constexpr (K::kTeamsInRow > 1) {
      const Position length = ceil_div<Position>(columns_, K::kParts * 8) * 8;
      first_ = lesser(part_ * length, columns_);
      columns_ = lesser(first_ + length, columns_);
    }
    UNROLL for (int turn = 0; turn < K::kKept; ++turn) {
      if (K::kFetchAhead && columns_ > 0) factors_[turn] = Epilogue::fetch_column(p_, nearest(turn));
    }
    await_inputs(p.reporter);
  }

  DEVICE void reduce() { finish_reduction(reduced()); }

  DEVICE void reduce_part() {
    const auto total = reduced();
    if (member_ == 0 && has_row_) state_of(part_) = total;
  }

  DEVICE void merge_parts() { finish_reduction(total_of_parts(K::kParts)); }

  // Each thread takes one stretch of the row, and starts from the total of those before it.
  DEVICE void scan() {
    using Reducer = typename K::Reducer;
    const Position length = ceil_div<Position>(columns_ - first_, K::kTeam);
    const Position first = lesser<Position>(first_ + member_ * length, columns_);
    const Position last = lesser(first + length, columns_);
    Value running = Reducer::start();
    if constexpr (K::kParts > 1) {
      running = total_of_parts(part_);
      sync_block();
    }
    if constexpr (K::kTeam > 1) {
      Value own = Reducer::start();
      for (Position column = first; column < last; ++column) own = Reducer::merge(own, read(column)[0]);
      Value* totals = reinterpret_cast<Value*>(shared_memory()) + slot_ * K::kTeam;
      totals[member_] = own;
      sync_block();
      for (int earlier = 0; earlier < member_; ++earlier) running = Reducer::merge(running, totals[earlier]);
    }
    for (Position column = first; column < last; ++column) {
      running = Reducer::merge(running, read(column)[0]);
      run_steps<Epilogue>(p_, at(column), Values{{running}});
    }
  }

  DEVICE void softmax() {
    keep_row();
    const Value peak = fold<Max<Value>>([](Value x) { return x; });
    const Value total = fold<Sum<Value>>([&](Value x) { return op::exp(x - peak); });
    const Value shift = op::log(total);
    const Value scale = Value(1) / total;
    write([&](Value x) { return K::kLog ? x - peak - shift : op::exp(x - peak) * scale; });
  }

  DEVICE void normalize() {
    keep_row();
    const Value count = Value(K::columns(p_));
    Value mean = 0;
    Value correction = 0;
    if constexpr (K::kCentred) mean = fold<Sum<Value>>([](Value x) { return x; }) / count;
    // The mean's own rounding matters once it is far larger than the spread.
    if constexpr (K::kCentred && K::kRefineMean)
      correction = fold<Sum<Value>>([&](Value x) { return x - mean; }) / count;
    const auto centred = [&](Value x) { return x - mean - correction; };
    const Value variance = fold<Sum<Value>>([&](Value x) { return centred(x) * centred(x); }) / count;
    const Value scale = Value(1) / op::sqrt(variance + K::epsilon());
    write([&](Value x) { return centred(x) * scale; });
  }

 private:
  DEVICE At at(Position column) const { return {0, row_, column}; }
  DEVICE Values read(Position column) const { return run_steps<Prologue>(p_, at(column)); }
  DEVICE Position column_of(int turn) const { return (Position(turn) * K::kTeam + member_) * kLanes; }
  DEVICE At nearest(int turn) const { return at(lesser<Position>(column_of(turn), columns_ - kLanes)); }

  DEVICE auto reduced() const {
    using Reducer = typename K::Reducer;
    // Two levels keep the rounding of a long sum small.
    constexpr int kBatch = 16;
    auto total = Reducer::start();
    for (Position first = first_ + member_ * kLanes; first < columns_; first += kSpan * kBatch) {
      auto partial = Reducer::start();
      _Pragma("unroll 4") for (int i = 0; i < kBatch; ++i) {
        const Position column = first + i * kSpan;
        if (column >= columns_) continue;
        const Values x = read(column);
        UNROLL for (int lane = 0; lane < kLanes; ++lane) partial =
            Reducer::merge(partial, Reducer::of(x[lane], column + lane));
      }
      total = Reducer::merge(total, partial);
    }
    return merged<Reducer>(total);
  }

  DEVICE auto& state_of(Position part) const {
    return *reinterpret_cast<typename K::Reducer::State*>(K::states(p_, at(0)) + 2 * part);
  }
  DEVICE auto total_of_parts(Position count) const {
    using Reducer = typename K::Reducer;
    auto total = Reducer::start();
    for (Position part = member_; has_row_ && part < count; part += K::kTeam)
      total = Reducer::merge(total, state_of(part));
    return merged<Reducer>(total);
  }

  template <class State>
  DEVICE void finish_reduction(State total) const {
    const auto result = K::Reducer::result(total, columns_);
    if (member_ == 0 && has_row_) run_steps<Epilogue>(p_, at(0), Pack<typename Epilogue::Anchor, 1>{{result}});
  }

  // The first kKept turns stay in registers; a longer row is computed again on each pass. All loads come first, so
  // that they are in flight together.
  DEVICE void keep_row() {
    if (columns_ == 0) return;
    typename Prologue::Fetched fetched[K::kKept];
    UNROLL for (int turn = 0; turn < K::kKept; ++turn) fetched[turn] = Prologue::fetch(p_, nearest(turn));
    UNROLL for (int turn = 0; turn < K::kKept; ++turn) {
      const At here = at(column_of(turn));
      if (here.column < columns_)
        kept_[turn] = Prologue::finish(p_, here, fetched[turn], Prologue::fetch_column(p_, here));
    }
  }

  template <class Reducer, class Term>
  DEVICE Value fold(Term term) {
    Value total = Reducer::start();
    const auto add = [&](const Values& x) {
      Value partial = term(x[0]);
      UNROLL for (int lane = 1; lane < kLanes; ++lane) partial = Reducer::merge(partial, term(x[lane]));
      total = Reducer::merge(total, partial);
    };
    UNROLL for (int turn = 0; turn < K::kKept; ++turn) {
      if (column_of(turn) < columns_) add(kept_[turn]);
    }
    for (Position column = column_of(K::kKept); K::kMayExceed && column < columns_; column += kSpan) add(read(column));
    return merged<Reducer>(total);
  }

  template <class Result>
  DEVICE void write(Result result) {
    const auto results = [&](Values x) {
      UNROLL for (int lane = 0; lane < kLanes; ++lane) x[lane] = result(x[lane]);
      return x;
    };
    UNROLL for (int turn = 0; turn < K::kKept; ++turn) {
      const At here = at(column_of(turn));
      if (here.column >= columns_) continue;
      if constexpr (!K::kFetchAhead) factors_[turn] = Epilogue::fetch_column(p_, here);
      Epilogue::finish(p_, here, Epilogue::fetch(p_, here), factors_[turn], results(kept_[turn]));
    }
    for (Position column = column_of(K::kKept); K::kMayExceed && column < columns_; column += kSpan) {
      run_steps<Epilogue>(p_, at(column), results(read(column)));
    }
  }

  // Gives every member the team's result.
  template <class Reducer, class State>
  DEVICE State merged(State state) const {
    constexpr int kGap = K::kAcross ? kRows : 1;  // between the lanes of two members
    constexpr int kInWarp = kGap >= kWarpSize ? 1 : lesser(K::kTeam, kWarpSize / kGap);
    UNROLL for (int step = 1; step < kInWarp; step *= 2) state = Reducer::merge(state, shuffle_xor(state, step * kGap));
    constexpr int kParts = K::kTeam / kInWarp;
    if constexpr (kParts > 1) {
      State* parts = reinterpret_cast<State*>(shared_memory()) + slot_;
      sync_block();
      if (member_ % kInWarp == 0) parts[member_ / kInWarp * kRows] = state;
      sync_block();
      state = parts[0];
      UNROLL for (int part = 1; part < kParts; ++part) state = Reducer::merge(state, parts[part * kRows]);
    }
    return state;
  }

  const Params& p_;
  int member_;
  int slot_;
  Position row_;
  bool has_row_;
  Position part_;
  Position first_ = 0;
  Position columns_;  // the end of the part
  Values kept_[K::kKept];
  typename Epilogue::Columns factors_[K::kKept];
};
