#include "gpu/codegen/frame.h"

#include <algorithm>
#include <cstdlib>
#include <limits>

namespace glowplug::gpu {
namespace {

Shape pick(const Shape& values, const Axes& axes) {
  Shape picked;
  for (const int axis : axes) picked.push_back(values[axis]);
  return picked;
}

}  // namespace

bool is_multiple(const Dim& dim, int64_t factor) { return dim.exact_div(factor).has_value(); }

int power_of_two_in(const Dim& dim, int most) {
  while (most > 1 && !is_multiple(dim, most)) most /= 2;
  return most;
}

Dim Frame::count(const Axes& axes) const { return element_count(pick(domain, axes)); }

std::vector<ir::Run> Frame::runs(const ir::Access& access, const Axes& axes) const {
  return ir::runs_from_innermost(pick(access.strides, axes), pick(domain, axes));
}

std::string Frame::offset(SourceWriter& writer, const ir::Access& access, std::string_view type,
                          std::string_view column_text) const {
  std::string sum = writer.size(access.offset, type);
  const auto add_group = [&](const Axes& axes, std::string_view position) {
    if (count(axes) == 0) return;
    std::string rest(position);
    const std::vector<ir::Run> group = runs(access, axes);
    for (const ir::Run& run : group) {
      const bool outermost = &run == &group.back();
      const std::string size = outermost ? "" : writer.size(run.size, "Position");
      if (run.stride != 0) {
        sum +=
            fmt::format(" + {}({}{}{}) * {}", type, rest, outermost ? "" : " % ", size, writer.size(run.stride, type));
      }
      rest += " / " + size;
    }
  };
  add_group(batch, "at.batch");
  add_group(row, "at.row");
  add_group(column, column_text);
  return "(" + sum + ")";
}

int Frame::contiguous_columns(const ir::Access& access, int most) const {
  const std::vector<ir::Run> columns = runs(access, column);
  if (columns.empty() || columns[0].stride != 1) return 1;
  most = power_of_two_in(access.offset, power_of_two_in(columns[0].size, most));
  for (size_t i = 1; i < columns.size(); ++i) most = power_of_two_in(columns[i].stride, most);
  for (const Axes* axes : {&batch, &row}) {
    for (const int axis : *axes) most = power_of_two_in(access.strides[axis], most);
  }
  return most;
}

bool Frame::repeats_over(const ir::Access& access, int lanes) const {
  const std::vector<ir::Run> columns = runs(access, column);
  return lanes == 1 || columns.empty() || (columns[0].stride == 0 && is_multiple(columns[0].size, lanes));
}

bool Frame::varies_by_column_only(const ir::Access& access) const {
  const auto is_still = [&](int axis) { return access.strides[axis] == 0; };
  return std::ranges::all_of(batch, is_still) && std::ranges::all_of(row, is_still);
}

Axes in_memory_order(Axes axes, const ir::Access& access, const Job& job) {
  std::ranges::stable_sort(axes, std::greater{}, [&](int axis) {
    const Dim& stride = access.strides[axis];
    if (stride == 0) return std::numeric_limits<int64_t>::max();
    // Of two strides that are equal in this call, the one that can grow is the outer.
    return 2 * std::abs(job.example(stride)) + (stride.is_constant() ? 0 : 1);
  });
  return axes;
}

}  // namespace glowplug::gpu
