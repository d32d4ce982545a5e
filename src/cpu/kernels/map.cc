#include "cpu/kernels/map.h"

#include <algorithm>

#include "cpu/kernels/kernel.h"

namespace glowplug::cpu {
namespace {

// Fewer columns than this waste most of a vector.
constexpr int64_t kFewColumns = 8;
// With fewer elements than this, a tile costs more to set up than to compute.
constexpr int64_t kSmallTile = 256;

struct Run {
  Axes axes;
  int64_t length;
  bool is_contiguous_somewhere;
};

// The axes in the first store's order, grouped where all accesses let them merge. The innermost comes first.
std::vector<Run> find_runs(std::span<const ir::Step> steps, const Extents& domain, std::span<const int64_t> symbols) {
  const std::vector<Extents> strides = access_strides(steps, symbols);
  const auto store = std::ranges::find(steps, ir::Step::Kind::kStore, &ir::Step::kind);
  Axes axes = in_memory_order(axis_range(0, static_cast<int>(domain.size())), evaluate(store->access.strides, symbols));
  std::vector<Run> runs;
  while (!axes.empty()) {
    const IndexSpace space(domain, axes, strides);
    Run run{{axes.end() - space.axes_in_run(), axes.end()}, space.run_length(), false};
    for (int track = 0; track < strides.size(); ++track) run.is_contiguous_somewhere |= space.step(track) == 1;
    axes.resize(axes.size() - run.axes.size());
    runs.push_back(std::move(run));
  }
  return runs;
}

// The first run becomes the columns, and the second the rows of each tile.
void choose_tile_axes(std::vector<Run>& runs) {
  const auto bring_to = [&](size_t place, std::vector<Run>::iterator run) {
    if (run != runs.end()) std::rotate(runs.begin() + static_cast<ptrdiff_t>(place), run, run + 1);
  };
  const auto longest_other = [&] { return std::ranges::max_element(runs.begin() + 1, runs.end(), {}, &Run::length); };
  if (runs.size() < 2) return;
  if (runs[0].length < kFewColumns) {
    const auto wide = std::ranges::find_if(runs, [](const Run& run) { return run.length >= kFewColumns; });
    if (longest_other()->length > runs[0].length) bring_to(0, wide != runs.end() ? wide : longest_other());
  }
  // A tile that spans a run along which an access is contiguous makes full use of that access's cache lines.
  const auto transposed = std::ranges::max_element(
      runs.begin() + 1, runs.end(), {}, [](const Run& run) { return run.is_contiguous_somewhere ? run.length : 0; });
  if (transposed->is_contiguous_somewhere) {
    bring_to(1, transposed);
  } else if (runs[0].length * runs[1].length < kSmallTile) {
    bring_to(1, longest_other());
  }
}

ProgramSource arrange(std::span<const ir::Step> steps, const Extents& domain, const ir::Scatter* scatter,
                      std::span<const int64_t> symbols) {
  ProgramSource source{.steps = steps, .domain = domain};
  if (scatter != nullptr) {  // the last of several updates to one element wins, so their order stays
    const int rank = static_cast<int>(domain.size());
    source.row_axes = axis_range(0, rank - 1);
    source.column_axes = other_axes(rank, source.row_axes);
    source.combine = scatter->combine;
    return source;
  }
  std::vector<Run> runs = find_runs(steps, domain, symbols);
  choose_tile_axes(runs);
  for (const Run& run : runs) {
    Axes& axes = &run == runs.data() ? source.column_axes : source.row_axes;
    axes.insert(axes.begin(), run.axes.begin(), run.axes.end());
  }
  return source;
}

}  // namespace

Axes in_memory_order(Axes axes, const Extents& strides) {
  const auto distance = [&](int axis) { return strides[axis] == 0 ? INT64_MAX : std::abs(strides[axis]); };
  std::ranges::stable_sort(axes, std::greater{}, distance);
  return axes;
}

MapTask::MapTask(std::vector<ir::Step> steps, const Extents& domain, Planner& planner, const ir::Scatter* scatter)
    : steps_(std::move(steps)), program_(arrange(steps_, domain, scatter, planner.symbols()), planner) {
  const int64_t parts = planner.parts_for(program_.work());
  // A block has whole tiles, so a transposition's threads do not share cache lines.
  const int64_t tile_rows =
      TileProgram::kTileElements / std::clamp<int64_t>(program_.columns(), 1, program_.tile_columns());
  const int64_t rows = std::max<int64_t>(program_.rows(), 1);
  block_rows_ = round_up(divide_up(rows, parts), tile_rows);
  const int64_t column_parts = divide_up(parts, divide_up(rows, block_rows_));
  block_columns_ = round_up(divide_up(std::max<int64_t>(program_.columns(), 1), column_parts),
                            std::min(program_.tile_columns(), kSmallTile));
}

void MapTask::run(const Context& context) const {
  const int64_t across = divide_up(program_.columns(), block_columns_);
  context.for_each(divide_up(program_.rows(), block_rows_) * across, [&](int64_t item, const Worker& worker) {
    const int64_t row = item / across * block_rows_;
    const int64_t column = item % across * block_columns_;
    program_.run(worker, {row, std::min(block_rows_, program_.rows() - row), column,
                          std::min(block_columns_, program_.columns() - column)});
  });
}

Kernel compile_map(const KernelSource& source) {
  const auto* scatter = source.region.anchor != nullptr ? source.region.anchor->as<ir::Scatter>() : nullptr;
  return {scatter != nullptr ? "ordered updates" : "tiled loops", [&region = source.region, scatter](Planner& planner) {
            return std::make_unique<MapTask>(region.steps, evaluate(region.domain, planner.symbols()), planner,
                                             scatter);
          }};
}

}  // namespace glowplug::cpu
