#include "gpu/rounds.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "ir/row_axes.h"

namespace glowplug::gpu {
namespace {

// A part's result is a reducer's state, or a key's rank and position.
constexpr int kWordsOfResult = 2;

ir::Step store_of_anchor(const ir::Access& access, int anchor) {
  return {.kind = ir::Step::Kind::kStore, .dtype = DType::kInt64, .arguments = {anchor}, .access = access};
}

class RoundSplitter {
 public:
  RoundSplitter(ir::Schedule& schedule, const Assumptions& assumptions, const DeviceSpec& device)
      : schedule_(schedule), assumptions_(assumptions), device_(device) {}

  std::vector<Round> run() && {
    for (ir::Region& region : std::exchange(schedule_.regions, {})) {
      const ir::Value anchor = region.anchor;
      if (anchor != nullptr && anchor->is<ir::Suppress>()) add_order_of_scores(region);
      if (anchor != nullptr && anchor->is<ir::Sort>()) {
        add_sort(std::move(region));
      } else if (anchor != nullptr && anchor->is<ir::Reduce, ir::Scan>()) {
        add_rows(std::move(region));
      } else {
        add(std::move(region), {});
      }
    }
    return std::move(rounds_);
  }

 private:
  void add(ir::Region region, Round round) {
    schedule_.regions.push_back(std::move(region));
    rounds_.push_back(round);
  }

  ir::Operand add_words(const Shape& shape) {
    schedule_.buffers.push_back({.dtype = DType::kInt64, .size = element_count(shape)});
    return {{static_cast<int>(schedule_.buffers.size()) - 1, 0, row_major_strides(shape)}, shape};
  }

  void add_both_rounds(ir::Region region, ir::Operand results, int size) {
    ir::Region first = region;
    const auto anchor = std::ranges::find(first.steps, ir::Step::Kind::kAnchor, &ir::Step::kind);
    first.steps.erase(anchor + 1, first.steps.end());
    first.steps.push_back(store_of_anchor(results.access, static_cast<int>(first.steps.size()) - 1));
    add(std::move(first), {Round::Kind::kFirst, size});
    region.operands.push_back(std::move(results));
    add(std::move(region), {Round::Kind::kSecond, size});
  }

  void add_rows(ir::Region region) {
    constexpr int64_t kShortestPart = 4096;
    constexpr int64_t kShortestSplitRow = 8 * kShortestPart;
    Shape rows = region.domain;
    Dim length = 1;
    for (const int axis : row_axes(*region.anchor)) length = length * std::exchange(rows[axis], 1);
    const int64_t to_fill_card =
        int64_t{4} * device_.sm_count / std::max<int64_t>(assumptions_.example(element_count(rows)), 1);
    if (to_fill_card < 4 || assumptions_.example(length) < kShortestSplitRow) return add(std::move(region), {});

    const auto parts = static_cast<int>(
        std::bit_floor<uint64_t>(std::min(to_fill_card, assumptions_.example(length) / kShortestPart)));
    rows.emplace_back(parts * kWordsOfResult);
    ir::Operand results = add_words(rows);
    results.shape.pop_back();
    results.access.strides.pop_back();
    for (const int axis : row_axes(*region.anchor)) results.access.strides[axis] = 0;
    add_both_rounds(std::move(region), std::move(results), parts);
  }

  void add_sort(ir::Region region) {
    constexpr int64_t kLongestPart = 2048;
    const Dim length = region.operands[0].shape[1];
    // A length that may change is taken to be at least moderate, as these kernels serve them all.
    const int64_t shortest = length.is_constant() ? 64 : 512;
    const auto part =
        static_cast<int>(std::bit_ceil<uint64_t>(std::clamp(assumptions_.example(length), shortest, kLongestPart)));
    if (length.is_constant() && length.constant() <= part) return add(std::move(region), {Round::Kind::kOnly, part});
    const Dim kept = ceil_div(length, part) * min(region.domain[1], part);
    ir::Operand results = add_words({region.domain[0], kept * kWordsOfResult});
    add_both_rounds(std::move(region), std::move(results), part);
  }

  void add_order_of_scores(ir::Region& suppress) {
    static const ir::Node kFalling{.primitive = ir::Sort{true}, .dtype = DType::kInt64};
    const ir::Operand& scores = suppress.operands[1];
    const Shape keys = {scores.shape[0] * scores.shape[1], scores.shape[2], 1};
    ir::Operand order = add_words({keys[0], keys[1]});
    add_sort({.anchor = &kFalling,
              .operands = {{{scores.access.buffer, 0, row_major_strides(keys)}, keys}},
              .domain = order.shape,
              .steps = {suppress.steps[0], store_of_anchor(order.access, 0)},
              .origins = suppress.origins});
    suppress.operands.push_back(std::move(order));
  }

  ir::Schedule& schedule_;
  const Assumptions& assumptions_;
  const DeviceSpec& device_;
  std::vector<Round> rounds_;
};

}  // namespace

std::vector<Round> split_into_rounds(ir::Schedule& schedule, const Assumptions& assumptions, const DeviceSpec& device) {
  return RoundSplitter(schedule, assumptions, device).run();
}

}  // namespace glowplug::gpu
