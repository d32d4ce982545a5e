#include "passes/narrow.h"

#include <algorithm>

namespace glowplug::passes {
namespace {

bool multiplies(const ir::Region& region) {
  return region.anchor != nullptr && region.anchor->is<ir::Product, ir::Convolution, ir::Attention>();
}

bool stays_wide(const ir::Region& region, const ir::ScheduleRules& rules) {
  return std::ranges::any_of(region.origins, [&](const auto& origin) { return rules.stays_wide(*origin); });
}

// The buffers that a region's tensor cores read, which must have one type.
std::vector<int> multiplicands(const ir::Region& region) {
  constexpr size_t kBeforeAttentionBias = 3;
  std::vector<int> buffers;
  for (size_t i = 0; multiplies(region) && i < std::min(region.operands.size(), kBeforeAttentionBias); ++i) {
    buffers.push_back(region.operands[i].access.buffer);
  }
  return buffers;
}

// Large constants of which only whole rows are looked up, as embeddings are.
std::vector<bool> find_tables(const ir::Schedule& schedule) {
  constexpr int64_t kLarge = int64_t{1} << 20;
  std::vector<bool> is_table;
  for (const ir::Buffer& buffer : schedule.buffers) {
    is_table.push_back(buffer.role == ir::Buffer::Role::kConstant && buffer.size.constant() >= kLarge);
  }
  for (const ir::Region& region : schedule.regions) {
    for (const ir::Operand& operand : region.operands) is_table[operand.access.buffer] = false;
    for (const ir::Step& step : region.steps) {
      const bool takes_row = !step.lookups.empty() && std::ranges::contains(step.access.strides, Dim(1));
      if (step.reads() && !takes_row) is_table[step.access.buffer] = false;
    }
  }
  return is_table;
}

class Narrower {
 public:
  Narrower(ir::Schedule& schedule, const ir::ScheduleRules& rules)
      : schedule_(schedule),
        rules_(rules),
        is_wide_(schedule.buffers.size()),
        is_compared_(schedule.buffers.size()),
        is_table_(find_tables(schedule)) {}

  void run() {
    for (const ir::Region& region : schedule_.regions) find_wide_buffers(region);
    while (std::ranges::count_if(schedule_.regions,
                                 [&](const ir::Region& region) { return match_multiplicands(region); }) > 0) {
    }
    for (const ir::Region& region : schedule_.regions) {
      for (const int buffer : multiplicands(region)) narrow(buffer);
      if (!multiplies(region) && !(region.anchor != nullptr && region.anchor->is<ir::Window, ir::Normalize>()))
        continue;
      for (const int buffer : region.buffers_written()) {
        if (!is_compared_[buffer]) narrow(buffer);
      }
    }
    narrow_tables();
  }

 private:
  // Unless something that comes from the table is kept in fp32.
  void narrow_tables() {
    const auto is_narrow = [&](int buffer) { return schedule_.buffers[buffer].dtype == rules_.narrow_to; };
    for (const ir::Region& region : schedule_.regions) {
      if (!std::ranges::all_of(region.buffers_written(), is_narrow)) keep_wide(region.buffers_read());
    }
    for (int buffer = 0; buffer < std::ssize(is_table_); ++buffer) {
      if (is_table_[buffer]) narrow(buffer);
    }
  }

  bool can_narrow(int index) const {
    const ir::Buffer& buffer = schedule_.buffers[index];
    return (buffer.role == ir::Buffer::Role::kTemporary || is_table_[index]) && buffer.dtype == DType::kFloat32 &&
           !is_wide_[index];
  }
  void narrow(int buffer) {
    if (can_narrow(buffer)) schedule_.buffers[buffer].dtype = rules_.narrow_to.value();
  }
  void keep_wide(const std::vector<int>& buffers) {
    for (const int buffer : buffers) is_wide_[buffer] = is_wide_[buffer] || can_narrow(buffer);
  }

  void find_wide_buffers(const ir::Region& region) {
    // Rounding would change which keys tie and which boxes overlap.
    if (region.anchor != nullptr && region.anchor->stands_alone()) {
      for (const int buffer : region.buffers_read()) is_compared_[buffer] = true;
    }
    const auto* attention = region.anchor != nullptr ? region.anchor->as<ir::Attention>() : nullptr;
    if (attention != nullptr && attention->fill) is_compared_[region.operands.back().access.buffer] = true;
    const bool is_named = stays_wide(region, rules_);
    if (is_named) keep_wide(region.buffers_read());
    // Large values pass along a residual stream, up to the next norm.
    const bool passes_on = (region.anchor == nullptr || !region.anchor->is<ir::Normalize>()) &&
                           std::ranges::any_of(region.steps, [&](const ir::Step& step) {
                             return step.reads() && is_wide_[step.access.buffer];
                           });
    if (is_named || passes_on) keep_wide(region.buffers_written());
  }

  // Whether anything changed.
  bool match_multiplicands(const ir::Region& region) {
    const std::vector<int> buffers = multiplicands(region);
    const bool is_mixed = std::ranges::any_of(buffers, [&](int buffer) -> bool { return is_wide_[buffer]; }) &&
                          std::ranges::any_of(buffers, [&](int buffer) { return can_narrow(buffer); });
    if (is_mixed) keep_wide(buffers);
    return is_mixed;
  }

  ir::Schedule& schedule_;
  const ir::ScheduleRules& rules_;
  std::vector<bool> is_wide_;
  std::vector<bool> is_compared_;
  std::vector<bool> is_table_;
};

}  // namespace

void narrow(ir::Schedule& schedule, const ir::ScheduleRules& rules) { Narrower(schedule, rules).run(); }

void allow_rounding(ir::Schedule& schedule, const ir::ScheduleRules& rules) {
  for (ir::Region& region : schedule.regions) region.may_round = multiplies(region) && !stays_wide(region, rules);
}

}  // namespace glowplug::passes
