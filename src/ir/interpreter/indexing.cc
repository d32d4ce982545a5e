#include "ir/interpreter.h"
#include "ir/interpreter/arithmetic.h"
#include "ir/interpreter/compute.h"

namespace glowplug::ir::interpreter {
namespace {

// For each index of `domain`, in row-major order, the position in the first operand that the coordinates give.
std::vector<int64_t> positions(const Work& work, const std::vector<Coordinate>& coordinates, const Extents& domain,
                               std::span<const Tensor> indices) {
  const Extents& extents = work.operands[0].extents();
  std::vector<int64_t> found;
  for_each_index(domain, [&](const Extents& index) {
    int64_t position = 0;
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      const auto [source, which] = coordinates[axis];
      const int64_t at =
          source == Coordinate::Source::kAxis ? index[which] : indices[which].integer_at(std::ssize(found));
      if (at < -extents[axis] || at >= extents[axis]) fail_index_out_of_range(work.node, at, extents[axis]);
      position = position * extents[axis] + (at < 0 ? at + extents[axis] : at);
    }
    found.push_back(position);
  });
  return found;
}

template <class T>
void combine_into(const std::vector<int64_t>& targets, Combine combine, const Work& work) {
  std::vector<T> data = read_all<T>(work.operands[0]);
  const std::vector<T> updates = read_all<T>(work.operands[1]);
  for (size_t i = 0; i < targets.size(); ++i) {
    data[targets[i]] = apply(op_of(combine), work.node.dtype, data[targets[i]], updates[i]);
  }
  write(work.result, 0, data);
}

}  // namespace

void run(const Gather& gather, const Work& work) {
  int64_t next = 0;
  for (const int64_t position : positions(work, gather.coordinates, work.result.extents(), work.operands.subspan(1))) {
    copy_element(work.operands[0], position, work.result, next++);
  }
}

void run(const Scatter& scatter, const Work& work) {
  const Tensor& updates = work.operands[1];
  const auto targets = positions(work, scatter.coordinates, updates.extents(), work.operands.subspan(2));
  if (scatter.combine != Combine::kReplace) {
    return with_number(work.node.dtype, [&]<class T>(T) { combine_into<T>(targets, scatter.combine, work); });
  }
  const int64_t size = work.result.size();
  for (int64_t i = 0; i < size; ++i) copy_element(work.operands[0], i, work.result, i);
  for (int64_t i = 0; i < std::ssize(targets); ++i) copy_element(updates, i, work.result, targets[i]);
}

}  // namespace glowplug::ir::interpreter
