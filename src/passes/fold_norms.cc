#include "passes/fold_norms.h"

#include <algorithm>
#include <map>
#include <utility>

#include "ir/builder.h"
#include "passes/steps.h"

namespace glowplug::passes {
namespace {

using ir::ElementOp;
using Kind = ir::Step::Kind;
using Role = ir::Buffer::Role;
constexpr DType kFloat = DType::kFloat32;
// The threads of a product hold a row's moments in registers.
constexpr int64_t kWidestRow = 2048;

// result = normalize(operand) * scale + shift, where both buffers hold the same rows in the same places.
struct Norm {
  ir::Value node = nullptr;
  int64_t width = 0;
  int operand = -1;
  int result = -1;
  std::optional<ir::Step> scale;  // loads of constant rows
  std::optional<ir::Step> shift;
};

bool is_product(const ir::Region& region) { return region.anchor != nullptr && region.anchor->is<ir::Product>(); }

// Whether the last axis runs over a whole row of the buffer.
bool covers_rows(const ir::Access& access, const Shape& shape, int64_t width) {
  const auto starts_row = [&](const Dim& offset) { return offset.exact_div(width).has_value(); };
  return shape.back() == width && access.strides.back() == 1 && starts_row(access.offset) &&
         std::all_of(access.strides.begin(), access.strides.end() - 1, starts_row);
}

ir::Access moments_of(ir::Access rows, int buffer) {
  constexpr int kElementsForMoment = ir::kMomentSpan / 2;
  rows.buffer = buffer;
  rows.strides.back() = 0;
  rows.offset = floor_div(rows.offset, kElementsForMoment);
  for (Dim& stride : rows.strides) stride = floor_div(stride, kElementsForMoment);
  return rows;
}

ir::Step row_load(ir::Step load, size_t rank) {
  load.access.strides.assign(rank, 0);
  load.access.strides.back() = 1;
  return load;
}

class NormFolder {
 public:
  NormFolder(ir::Schedule& schedule, Assumptions& assumptions, const ir::ScheduleRules& rules)
      : schedule_(schedule), rules_(rules), builder_(assumptions), users_(schedule.buffers.size()) {
    for (ir::Region& region : schedule.regions) {
      for (const int buffer : region.buffers_read()) users_[buffer].readers.push_back(&region);
      for (const int buffer : region.buffers_written()) users_[buffer].writers.push_back(&region);
    }
  }

  void run() && {
    for (ir::Region& region : schedule_.regions) {
      const std::optional<Norm> norm = match(region);
      if (norm && fold(*norm, region.origins)) region = {};
    }
    std::erase_if(schedule_.regions, [](const ir::Region& region) { return region.steps.empty(); });
    schedule_.derived = std::make_shared<const ir::Graph>(std::move(builder_).finish(std::move(constants_)));
  }

 private:
  struct Users {
    std::vector<ir::Region*> readers;
    std::vector<ir::Region*> writers;
  };

  bool is_constant_row(const ir::Step& step) const {
    if (step.kind != Kind::kLoad || !step.lookups.empty() || step.dtype != kFloat) return false;
    return schedule_.buffers[step.access.buffer].role == Role::kConstant && step.access.offset.is_constant() &&
           step.access == row_load(step, step.access.strides.size()).access;
  }

  // If step `position` is `op` of a constant row and something else, moves to that and gives the row.
  std::optional<ir::Step> peel(const ir::Region& region, int& position, ElementOp op) const {
    const ir::Step& step = region.steps[position];
    if (step.kind != Kind::kApply || step.op != op) return {};
    for (const int side : {0, 1}) {
      if (!is_constant_row(region.steps[step.arguments[side]])) continue;
      position = step.arguments[1 - side];
      return region.steps[step.arguments[side]];
    }
    return {};
  }

  std::optional<Norm> match(const ir::Region& region) const {
    const auto* how = region.anchor != nullptr ? region.anchor->as<ir::Normalize>() : nullptr;
    if (how == nullptr || region.anchor->dtype != kFloat || anchor_position(region) != 1) return {};
    const Dim& width = region.domain.back();
    if (how->axes != std::vector{region.anchor->rank() - 1} || !width.is_constant()) return {};
    const ir::Step& load = region.steps.front();
    const ir::Step& store = region.steps.back();
    if (load.kind != Kind::kLoad || !load.lookups.empty() || region.buffers_written().size() != 1) return {};

    Norm norm{region.anchor, width.constant(), load.access.buffer, store.access.buffer};
    int position = store.arguments[0];
    norm.shift = peel(region, position, ElementOp::kAdd);
    norm.scale = peel(region, position, ElementOp::kMul);
    const auto is_own_temporary = [&](int buffer) {
      return schedule_.buffers[buffer].role == Role::kTemporary && users_[buffer].writers.size() == 1;
    };
    const bool fits = norm.width > 0 && norm.width <= kWidestRow && norm.width % ir::kMomentSpan == 0;
    const bool in_step = load.access.strides == store.access.strides && load.access.offset == store.access.offset &&
                         schedule_.buffers[norm.operand].dtype == schedule_.buffers[norm.result].dtype;
    if (schedule_.buffers[norm.operand].dtype == kFloat) return {};
    if (position != 1 || !fits || !in_step || !covers_rows(load.access, region.domain, norm.width)) return {};
    return is_own_temporary(norm.operand) && is_own_temporary(norm.result) ? std::optional(norm) : std::nullopt;
  }

  bool can_store_moments(const ir::Region& region, const Norm& norm) const {
    return is_product(region) && rules_.accepts(region) && std::ranges::all_of(region.steps, [&](const ir::Step& step) {
             return step.kind != Kind::kStoreMoments &&
                    (step.access.buffer != norm.operand || covers_rows(step.access, region.domain, norm.width));
           });
  }

  bool can_apply(const ir::Region& region, const Norm& norm) const {
    if (!is_product(region) || region.operands[1].access.buffer == norm.result) return false;
    if (!region.domain.back().is_constant() || region.anchor->dtype != kFloat) return false;
    std::vector<ir::Access> rows;
    for (const ir::Step& step : region.steps) {
      if (step.kind == Kind::kInverseDeviation) return false;
      if (step.access.buffer != norm.result) continue;
      if (!step.lookups.empty() || !covers_rows(step.access, region.domain, norm.width)) return false;
      rows.push_back(step.access);
    }
    if (const ir::Operand& left = region.operands[0]; left.access.buffer == norm.result) {
      const ir::Value weights = ir::without_broadcast(region.anchor->operands[1]);
      const bool is_matrix = weights->is_constant && element_count(weights->shape) == region.domain.back() * norm.width;
      if (!is_matrix || !covers_rows(left.access, left.shape, norm.width)) return false;
      const Dim row_count = element_count(Shape(left.shape.begin(), left.shape.end() - 1));
      if (rules_.keeps_weights(weights, builder_.assumptions().example(row_count))) return false;
      rows.push_back(left.access);
    }
    return std::ranges::count(rows, rows.front()) == std::ssize(rows);
  }

  bool fold(const Norm& norm, const ir::Origins& origins) {
    ir::Region& producer = *users_[norm.operand].writers.front();
    const std::vector<ir::Region*>& consumers = users_[norm.result].readers;
    const auto applies = [&](const ir::Region* region) { return can_apply(*region, norm); };
    if (!can_store_moments(producer, norm) || !std::ranges::all_of(consumers, applies)) return false;

    const int moments = add_buffer({.size = floor_div(schedule_.buffers[norm.operand].size * 2, ir::kMomentSpan)});
    ir::Step store =
        *std::ranges::find(producer.steps, norm.operand, [](const auto& step) { return step.access.buffer; });
    store.kind = Kind::kStoreMoments;
    store.access = moments_of(store.access, moments);
    add_step(producer, std::move(store));
    for (ir::Region* consumer : consumers) {
      apply(*consumer, norm, moments);
      add_origins(*consumer, origins);
    }
    return true;
  }

  void apply(ir::Region& region, const Norm& norm, int moments) {
    const std::vector<ir::Step> steps = std::exchange(region.steps, {});
    const auto with = [&](ElementOp op, int value, const std::optional<ir::Step>& other) {
      return other ? add_step(region, apply_step(op, kFloat, {value, add_step(region, *other)})) : value;
    };
    const auto row = [&](const std::optional<ir::Step>& load) {
      return load ? std::optional(row_load(*load, region.domain.size())) : std::nullopt;
    };
    const auto moment = [&](Kind kind, const ir::Access& rows) {
      return ir::Step{.kind = kind, .access = moments_of(rows, moments), .node = norm.node};
    };

    std::vector<int> positions;
    for (ir::Step step : steps) {
      const bool loads_result = step.access.buffer == norm.result;
      if (loads_result) step.access.buffer = norm.operand;
      int value = add_step(region, step, positions);
      if (loads_result) {
        if (norm.node->as<ir::Normalize>()->centred)
          value = with(ElementOp::kSub, value, moment(Kind::kMean, step.access));
        value = with(ElementOp::kMul, value, moment(Kind::kInverseDeviation, step.access));
        value = with(ElementOp::kAdd, with(ElementOp::kMul, value, row(norm.scale)), row(norm.shift));
      } else if (step.kind == Kind::kAnchor && region.operands[0].access.buffer == norm.result) {
        region.operands[0].access.buffer = norm.operand;
        value = with(ElementOp::kMul, value, moment(Kind::kInverseDeviation, region.operands[0].access));
        value = with(ElementOp::kAdd, value, row(change_weights(region, norm)));
      }
      positions.push_back(value);
    }
    merge_constant_addends(region);
  }

  // Gives the load of what the norm's shift adds to each column.
  std::optional<ir::Step> change_weights(ir::Region& region, const Norm& norm) {
    const Dim columns = region.domain.back();
    const ir::Value original =
        builder_.reshape(adopt(ir::without_broadcast(region.anchor->operands[1])), {norm.width, columns});
    const auto weighted_sums = [&](ir::Value row) {
      return builder_.product(builder_.broadcast(row, {1, norm.width}), original);
    };
    const ir::Value scale = norm.scale ? row_of(*norm.scale, norm.width) : builder_.scalar(kFloat, 1);
    ir::Value weights = original;
    if (norm.scale) weights = builder_.map(ElementOp::kMul, {weights, builder_.reshape(scale, {norm.width, 1})});
    if (norm.node->as<ir::Normalize>()->centred) {
      // Columns that sum to zero ignore a row's mean.
      const ir::Value count = builder_.scalar(kFloat, static_cast<double>(norm.width));
      weights = builder_.map(ElementOp::kSub, {weights, weighted_sums(builder_.map(ElementOp::kDiv, {scale, count}))});
    }
    ir::Access& access = region.operands[1].access;
    access = row_load(load_of(weights), region.domain.size()).access;
    access.strides.rbegin()[1] = columns;
    if (columns == 1) access.strides.back() = 0;
    return norm.shift ? std::optional(load_of(weighted_sums(row_of(*norm.shift, norm.width)))) : std::nullopt;
  }

  // (x + a) + b becomes x + (a + b), which leaves the epilogue one row less to hold.
  void merge_constant_addends(ir::Region& region) {
    const int64_t columns = region.domain.back().constant();
    std::vector<int> positions;
    for (const ir::Step& step : std::exchange(region.steps, {})) {
      positions.push_back(add_step(region, step, positions));
      int position = positions.back();
      const std::optional<ir::Step> outer = peel(region, position, ElementOp::kAdd);
      const std::optional<ir::Step> inner = outer ? peel(region, position, ElementOp::kAdd) : std::nullopt;
      if (!inner) continue;
      const ir::Value sum = builder_.map(ElementOp::kAdd, {row_of(*inner, columns), row_of(*outer, columns)});
      const int addend = add_step(region, row_load(load_of(sum), region.domain.size()));
      positions.back() = add_step(region, apply_step(ElementOp::kAdd, kFloat, {position, addend}));
    }
    drop_dead_steps(region);
  }

  // The same constant in the derived graph.
  ir::Value adopt(ir::Value constant) {
    if (const auto known = adopted_.find(constant); known != adopted_.end()) return known->second;
    std::vector<ir::Value> operands;
    for (const ir::Value operand : constant->operands) operands.push_back(adopt(operand));
    return adopted_[constant] = builder_.copy(*constant, std::move(operands));
  }

  ir::Value row_of(const ir::Step& load, int64_t width) {
    const ir::Buffer& buffer = schedule_.buffers[load.access.buffer];
    return builder_.slice_axis(builder_.reshape(adopt(buffer.constant), {buffer.size}), 0, load.access.offset, width);
  }

  ir::Step load_of(ir::Value constant) {
    constants_.push_back(adopted_[constant] = constant);
    const int buffer =
        add_buffer({.role = Role::kConstant, .size = element_count(constant->shape), .constant = constant});
    return load_step(kFloat, {.buffer = buffer});
  }

  int add_buffer(ir::Buffer buffer) {
    schedule_.buffers.push_back(std::move(buffer));
    return static_cast<int>(schedule_.buffers.size()) - 1;
  }

  ir::Schedule& schedule_;
  const ir::ScheduleRules& rules_;
  ir::Builder builder_;
  std::vector<Users> users_;  // by buffer, before any change
  std::map<ir::Value, ir::Value> adopted_;
  std::vector<ir::Value> constants_;
};

}  // namespace

void fold_norms(ir::Schedule& schedule, Assumptions& assumptions, const ir::ScheduleRules& rules) {
  NormFolder(schedule, assumptions, rules).run();
}

}  // namespace glowplug::passes
