// Sort and Suppress, whose operands and results are row-major.
#include <algorithm>

#include "gpu/codegen/kernels.h"

namespace glowplug::gpu {
namespace {

void write_data(SourceWriter& writer, std::string_view name, const ir::Access& access) {
  writer.line("DEVICE static auto {}(const Params& p) {{ return {}; }}", name, writer.pointer(access));
}

}  // namespace

Kernel write_sort_kernel(const Job& job) {
  constexpr int kEntryBytes = 16;
  constexpr int kMergingThreads = 128;
  const ir::Region& region = job.region;
  const ir::Operand& keys = region.operands[0];
  const int part = job.round.size;
  const Dim& count = region.domain[1];

  SourceWriter writer(job);
  writer.line("using Key = {};", cuda_type(computed_type(job.buffer(keys.access).dtype)));
  writer.constant("kPart", part);
  writer.flag("kDescending", region.anchor->as<ir::Sort>()->descending);
  writer.size_function("rows", keys.shape[0]);
  writer.size_function("length", keys.shape[1]);
  writer.size_function("width", keys.shape[2]);
  writer.size_function("count", count);
  write_data(writer, "keys", keys.access);
  write_data(writer, "result", region.steps.back().access);
  const Dim parts = keys.shape[0] * ceil_div(keys.shape[1], part);
  if (job.round.kind == Round::Kind::kSecond) {
    write_data(writer, "sorted_parts", region.operands.back().access);
    return std::move(writer).finish("sort.cuh", "Sorter<K, Params>(p).merge_parts()",
                                    {.tactic = "merge by search",
                                     .blocks = ceil_div(parts * min(count, part), kMergingThreads),
                                     .threads = kMergingThreads});
  }
  return std::move(writer).finish(
      "sort.cuh", fmt::format("Sorter<K, Params>(p).sort_part<{}>()", job.round.kind == Round::Kind::kOnly),
      {.tactic = fmt::format("bitonic, {} keys", part),
       .blocks = parts,
       .threads = std::min(part / 2, 512),
       .shared_bytes = part * kEntryBytes});
}

Kernel write_suppress_kernel(const Job& job) {
  constexpr int kTile = 256;
  constexpr int kThreads = 4 * kTile;
  constexpr int kSharedBytes = 26 << 10;
  const ir::Region& region = job.region;
  SourceWriter writer(job);
  writer.constant("kTile", kTile);
  writer.constant("kSharedBytes", kSharedBytes);
  writer.size_function("classes", region.domain[1]);
  writer.size_function("length", region.operands[1].shape[2]);
  writer.size_function("count", region.domain[2]);
  write_data(writer, "boxes", region.operands[0].access);
  write_data(writer, "scores", region.operands[1].access);
  write_data(writer, "threshold", region.operands[2].access);
  write_data(writer, "order", region.operands[3].access);
  write_data(writer, "result", region.steps.back().access);
  return std::move(writer).finish("suppress.cuh", "Suppressor<K, Params>(p).run()",
                                  {.tactic = "greedy by tiles",
                                   .blocks = region.domain[0] * region.domain[1],
                                   .threads = kThreads,
                                   .shared_bytes = kSharedBytes});
}

}  // namespace glowplug::gpu
