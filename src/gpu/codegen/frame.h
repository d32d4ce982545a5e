#pragma once

#include <string>
#include <vector>

#include "gpu/codegen/source_writer.h"

namespace glowplug::gpu {

using Axes = std::vector<int>;  // outermost first

bool is_multiple(const Dim& dim, int64_t factor);
// The largest power of two, up to `most`, that divides `dim` at all sizes.
int power_of_two_in(const Dim& dim, int most);

// How a kernel counts through a domain: the members of At each run over a group of its axes. Axes in no group stay 0.
struct Frame {
  Shape domain;
  Axes batch;
  Axes row;
  Axes column;

  Dim count(const Axes& axes) const;
  // Of the access at an At called `at`, with `column` in place of at.column.
  std::string offset(SourceWriter& writer, const ir::Access& access, std::string_view type = "Index",
                     std::string_view column = "at.column") const;

  // How many neighbouring columns, up to `most`, are always contiguous and aligned in memory.
  int contiguous_columns(const ir::Access& access, int most) const;
  // Whether each group of `lanes` neighbouring columns reaches just one element.
  bool repeats_over(const ir::Access& access, int lanes) const;
  bool varies_by_column_only(const ir::Access& access) const;
  std::vector<ir::Run> runs(const ir::Access& access, const Axes& axes) const;
};

// `axes` in the order in which the access walks memory.
Axes in_memory_order(Axes axes, const ir::Access& access, const Job& job);

}  // namespace glowplug::gpu
