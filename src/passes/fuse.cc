#include "passes/fuse.h"

#include <algorithm>

#include "passes/steps.h"
#include "passes/strided.h"

namespace glowplug::passes {
namespace {

using Kind = ir::Step::Kind;
// Bounds the time to fuse, and to compile one kernel.
constexpr size_t kMostSteps = 160;

// The shape that a region's last steps run over.
const Shape& result_shape(const ir::Region& region) { return region.anchor ? region.anchor->shape : region.domain; }

const ir::Step* find_step(const ir::Region& region, Kind kind, int buffer) {
  const auto found = std::ranges::find_if(
      region.steps, [&](const ir::Step& step) { return step.kind == kind && step.access.buffer == buffer; });
  return found == region.steps.end() ? nullptr : &*found;
}

// Rewrites an elementwise region to run over `shape`, such that its access `own` becomes `other`. Both must cover
// their buffer of `size` elements.
std::optional<ir::Region> reindexed(ir::Region region, const ir::Access& own, const Shape& shape,
                                    const ir::Access& other, const Dim& size) {
  const std::optional<AxisOrder> from = dense_order(own, region.domain, size);
  const std::optional<AxisOrder> to = dense_order(other, shape, size);
  if (!from || !to) return {};
  for (ir::Step& step : region.steps) {
    if (!has_access(step)) continue;
    const std::optional<Shape> strides =
        reshape_strides(permuted(step.access.strides, *from), permuted(region.domain, *from), permuted(shape, *to));
    if (!strides) return {};
    step.access.strides.resize(shape.size());
    for (size_t i = 0; i < shape.size(); ++i) step.access.strides[(*to)[i]] = (*strides)[i];
  }
  region.domain = shape;
  return region;
}

// `first` and then `second`, over one domain, with values handed over in place of loads.
std::optional<ir::Region> joined(const ir::Region& first, const ir::Region& second) {
  const std::vector<int> written = first.buffers_written();
  ir::Region region = first;
  if (second.anchor != nullptr) region.anchor = second.anchor;
  std::vector<int> positions;
  for (const ir::Step& step : second.steps) {
    if (step.kind != Kind::kLoad || !std::ranges::contains(written, step.access.buffer)) {
      positions.push_back(add_step(region, step, positions));
      continue;
    }
    const ir::Step& store = *find_step(first, Kind::kStore, step.access.buffer);
    const bool crosses_anchor = store.arguments[0] < anchor_position(region);
    if (store.access != step.access || !step.lookups.empty() || crosses_anchor) return {};
    positions.push_back(store.arguments[0]);
  }
  add_origins(region, second.origins);
  return region;
}

class Fuser {
 public:
  Fuser(ir::Schedule& schedule, const ir::ScheduleRules& rules)
      : schedule_(schedule), rules_(rules), uses_(schedule.buffers.size()) {
    for (const ir::Region& region : schedule.regions) {
      for (const int buffer : region.buffers_read()) ++uses_[buffer].readers_to_come;
      for (const int buffer : region.buffers_written()) ++uses_[buffer].writers;
    }
  }

  void run() {
    for (ir::Region& region : schedule_.regions) {
      const std::vector<int> read = region.buffers_read();
      for (const int buffer : read) --uses_[buffer].readers_to_come;
      for (const int buffer : read) absorb_producer(region, buffer);
      place(std::move(region));
    }
    std::erase_if(fused_, [](const ir::Region& region) { return region.steps.empty(); });
    schedule_.regions = std::move(fused_);
  }

 private:
  struct Uses {
    int writers = 0;
    int readers_to_come = 0;
    int last_writer = -1;  // among the regions placed so far
    bool read = false;     // likewise
  };

  // Pulls an elementwise producer forward into its consumer, if nothing in between needs it.
  void absorb_producer(ir::Region& consumer, int buffer) {
    const int position = uses_[buffer].last_writer;
    const ir::Step* load = find_step(consumer, Kind::kLoad, buffer);
    if (position < 0 || load == nullptr || !consumer.operands.empty()) return;
    if (consumer.anchor != nullptr && consumer.anchor->is<ir::Scatter>()) return;
    const ir::Region& producer = fused_[position];
    const std::vector<int> written = producer.buffers_written();
    const auto pins_it = [&](int other) { return uses_[other].read || uses_[other].writers > 1; };
    if (producer.anchor != nullptr || std::ranges::any_of(written, pins_it)) return;

    const std::optional<ir::Region> moved = reindexed(producer, find_step(producer, Kind::kStore, buffer)->access,
                                                      consumer.domain, load->access, schedule_.buffers[buffer].size);
    std::optional<ir::Region> merged = moved ? joined(*moved, consumer) : std::nullopt;
    if (!merged || !accept(*merged)) return;
    consumer = std::move(*merged);
    fused_[position] = {};
    for (const int other : written) uses_[other].last_writer = -1;
  }

  void place(ir::Region region) {
    const std::vector<int> read = region.buffers_read();
    int position = -1;
    for (const int buffer : read) position = std::max(position, uses_[buffer].last_writer);
    if (position < 0 || !append_to(fused_[position], region)) {
      position = static_cast<int>(fused_.size());
      fused_.push_back(std::move(region));
    }
    for (const int buffer : fused_[position].buffers_read()) uses_[buffer].read = true;
    for (const int buffer : fused_[position].buffers_written()) {
      uses_[buffer].last_writer = std::max(uses_[buffer].last_writer, position);
    }
  }

  bool append_to(ir::Region& producer, const ir::Region& consumer) {
    if (consumer.anchor != nullptr || (producer.anchor != nullptr && producer.anchor->stands_alone())) return false;
    const ir::Step* link = nullptr;
    for (const int buffer : producer.buffers_written()) {
      const ir::Step* load = find_step(consumer, Kind::kLoad, buffer);
      if (load != nullptr && uses_[buffer].writers > 1) return false;
      if (load != nullptr) link = load;
    }
    const int buffer = link->access.buffer;
    const std::optional<ir::Region> moved =
        reindexed(consumer, link->access, result_shape(producer), find_step(producer, Kind::kStore, buffer)->access,
                  schedule_.buffers[buffer].size);
    std::optional<ir::Region> merged = moved ? joined(producer, *moved) : std::nullopt;
    if (!merged || !accept(*merged)) return false;
    producer = std::move(*merged);
    return true;
  }

  // Drops the stores that the merge has left with no reader, and asks the provider.
  bool accept(ir::Region& merged) const {
    for (ir::Step& step : merged.steps) {
      if (step.kind != Kind::kStore) continue;
      const Uses& uses = uses_[step.access.buffer];
      const bool internal = schedule_.buffers[step.access.buffer].role == ir::Buffer::Role::kTemporary;
      if (internal && !uses.read && uses.readers_to_come == 0) step = {};
    }
    drop_dead_steps(merged);
    return merged.steps.size() <= kMostSteps && rules_.accepts(merged);
  }

  ir::Schedule& schedule_;
  const ir::ScheduleRules& rules_;
  std::vector<Uses> uses_;  // by buffer
  std::vector<ir::Region> fused_;
};

}  // namespace

void fuse(ir::Schedule& schedule, const ir::ScheduleRules& rules) { Fuser(schedule, rules).run(); }

}  // namespace glowplug::passes
