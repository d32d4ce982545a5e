#include <algorithm>
#include <bit>

#include "gpu/codegen/kernels.h"
#include "gpu/codegen/step_writer.h"
#include "ir/row_axes.h"

namespace glowplug::gpu {
namespace {

constexpr int kLargestTeam = 512;

// The access that most of the traffic follows: the first that varies along as many axes as any.
const ir::Access& leading_access(const ir::Region& region) {
  return std::ranges::max_element(region.steps, {},
                                  [](const ir::Step& step) {
                                    if (step.access.buffer < 0) return int64_t{-1};
                                    return std::ranges::count_if(step.access.strides,
                                                                 [](const Dim& stride) { return stride != 0; });
                                  })
      ->access;
}

struct RowTactic {
  int lanes = 1;
  int team = 1;
  int threads = 128;
  int kept = 1;
  bool across = false;
};

int power_of_two_above(int64_t value, int most) {
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(value, 1, most))));
}

bool merges_parts(const Job& job) {
  return job.round.kind == Round::Kind::kSecond && job.region.anchor->is<ir::Reduce>();
}
int teams_in_row(const Job& job) { return merges_parts(job) ? 1 : job.round.size; }

RowTactic choose_tactic(const Job& job, const Frame& frame, const ir::Access& leading, bool gathers_across) {
  const ir::Node& anchor = *job.region.anchor;
  RowTactic tactic;
  tactic.across =
      gathers_across || std::ranges::any_of(frame.row, [&](int axis) { return leading.strides[axis] == 1; });
  if (!tactic.across && !anchor.is<ir::Scan>()) tactic.lanes = frame.contiguous_columns(leading, widest_lanes(job));

  // A size that may change is taken to be at least moderate, as this kernel serves them all.
  const Dim columns = frame.count(frame.column);
  int64_t length = columns.is_constant() ? columns.constant() : std::max<int64_t>(job.example(columns), 128);
  length = merges_parts(job) ? int64_t{job.round.size} * tactic.lanes : length / job.round.size;
  const int64_t turns = (length + tactic.lanes - 1) / tactic.lanes;
  // Few rows get large teams, for latency; many rows get small ones, which need no barrier.
  const int64_t rows = std::max<int64_t>(job.example(frame.count(frame.row)), 1) * teams_in_row(job);
  const int to_fill_card = power_of_two_above(int64_t{job.device.sm_count} * 512 / rows, kLargestTeam);
  const int for_long_rows = power_of_two_above(turns / (tactic.across ? 64 : 4), 256);
  const int to_coalesce = tactic.across ? 1 : 16;
  const int most = tactic.across ? 32 : kLargestTeam;
  tactic.team = std::min(std::max({to_fill_card, for_long_rows, to_coalesce}), power_of_two_above(turns, most));
  tactic.threads = std::max(tactic.threads, tactic.team * (tactic.across ? 16 : 1));
  constexpr int kMostKeptElements = 48;
  tactic.kept = static_cast<int>(
      std::clamp<int64_t>((turns + tactic.team - 1) / tactic.team, 1, std::min(8, kMostKeptElements / tactic.lanes)));
  return tactic;
}

// Writes what is particular to the anchor, and gives the method of RowTeam that runs it.
std::string_view write_anchor(SourceWriter& writer, const ir::Node& anchor) {
  const Job& job = writer.job();
  const bool is_first = job.round.kind == Round::Kind::kFirst;
  if (const auto* reduce = anchor.as<ir::Reduce>()) {
    writer.line("using Reducer = {}<Value>;", reducer_name(reduce->reduction));
    return is_first ? "reduce_part" : merges_parts(job) ? "merge_parts" : "reduce";
  }
  if (const auto* scan = anchor.as<ir::Scan>()) {
    writer.line("using Reducer = {}<Value>;", scan->combine == ir::Combine::kSum ? "Sum" : "Product");
    return is_first ? "reduce_part" : "scan";
  }
  if (const auto* softmax = anchor.as<ir::Softmax>()) {
    writer.flag("kLog", softmax->log);
    return "softmax";
  }
  const auto& normalize = *anchor.as<ir::Normalize>();
  writer.flag("kCentred", normalize.centred);
  writer.flag("kRefineMean", std::ranges::any_of(job.region.buffers_written(), [&](int buffer) {
                return bytes_of(job.schedule.buffers[buffer].dtype) > 2;
              }));
  writer.line("DEVICE static Value epsilon() {{ return {}; }}", float_literal(anchor.dtype, normalize.epsilon));
  return "normalize";
}

}  // namespace

Kernel write_row_kernel(const Job& job) {
  const ir::Region& region = job.region;
  const ir::Node& anchor = *region.anchor;
  const ir::Access& leading = leading_access(region);
  Frame frame{.domain = region.domain,
              .row = axis_range(0, anchor.rank()),
              .column = in_memory_order(row_axes(anchor), leading, job)};
  std::erase_if(frame.row, [&](int axis) { return std::ranges::contains(frame.column, axis); });
  frame.row = in_memory_order(frame.row, leading, job);
  const bool gathers_across = anchor.is<ir::Reduce>() && put_gathered_axis_last(region, frame.row);
  const RowTactic tactic = choose_tactic(job, frame, leading, gathers_across);
  const Dim rows = frame.count(frame.row);
  const Dim columns = frame.count(frame.column);

  SourceWriter writer(job);
  writer.line("using Value = {};", cuda_type(computed_type(anchor.operands[0]->dtype)));
  writer.constant("kTeam", tactic.team);
  writer.constant("kKept", tactic.kept);
  writer.flag("kAcross", tactic.across);
  writer.flag("kFetchAhead", tactic.kept <= 2 && anchor.is<ir::Softmax, ir::Normalize>());
  writer.flag("kMayExceed",
              !columns.is_constant() || columns.constant() > int64_t{tactic.kept} * tactic.team * tactic.lanes);
  writer.size_function("rows", rows);
  writer.size_function("columns", columns);
  write_steps(writer, "Prologue", frame, prologue_of(region, tactic.lanes));
  StepRange epilogue = epilogue_of(region, anchor.is<ir::Reduce>() ? 1 : tactic.lanes);
  writer.constant("kParts", job.round.size);
  writer.constant("kTeamsInRow", teams_in_row(job));
  if (job.round.kind != Round::Kind::kOnly) {
    const bool is_first = job.round.kind == Round::Kind::kFirst;
    const ir::Access& states = is_first ? region.steps[--epilogue.end].access : region.operands.back().access;
    writer.line("DEVICE static i64* states(const Params& p, At at) {{ return {} + {}; }}", writer.pointer(states),
                frame.offset(writer, states));
  }
  write_steps(writer, "Epilogue", frame, epilogue);
  const std::string call = fmt::format("RowTeam<K, Params>(p).{}()", write_anchor(writer, anchor));
  constexpr int kLargestState = 16;
  return std::move(writer).finish(
      "rows.cuh", call,
      {.tactic = fmt::format("rows x{}, team of {}{}", tactic.lanes, tactic.team, tactic.across ? " across" : ""),
       .blocks = ceil_div(rows * teams_in_row(job), tactic.threads / tactic.team),
       .threads = tactic.threads,
       .shared_bytes = tactic.threads * kLargestState});
}

}  // namespace glowplug::gpu
