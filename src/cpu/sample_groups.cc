#include "cpu/sample_groups.h"

#include <algorithm>
#include <map>

#include "cpu/loops/elements.h"
#include "cpu/reach.h"
#include "ir/row_axes.h"

namespace glowplug::cpu {
namespace {

// A thread's share of a smaller batch is in its cache already.
constexpr int64_t kSpillingBytes = 1 << 20;

// Compares a region at the call's sizes with itself at a batch of one.
class SampleView {
 public:
  SampleView(const ir::Schedule& schedule, std::span<const int64_t> symbols, const SampleGroup& group)
      : schedule_(schedule), whole_(symbols), one_(group.symbols), samples_(group.samples) {}

  // Whether the first axis counts samples, each of which reaches only its own part of what is not shared.
  bool separates(const ir::Region& region) {
    if (!counts_samples(region.domain) || !anchor_separates(region)) return false;
    return std::ranges::all_of(region.steps, [&](const ir::Step& step) {
      if (step.kind == ir::Step::Kind::kIndex) return is_unchanged(step.access) && step.access.strides[0] == 0;
      if (step.kind != ir::Step::Kind::kLoad && step.kind != ir::Step::Kind::kStore) return true;
      if (step.access.strides[0] == 0) return step.reads() && share(step.access, step.lookups);
      return divide(step.access, region.domain, step.lookups);
    });
  }

  const std::map<int, int64_t>& pitches() const { return pitches_; }
  int64_t shared_bytes() const { return shared_bytes_; }
  int64_t sample_bytes() const { return sample_bytes_; }

 private:
  bool is_unchanged(const Dim& size) const { return size.evaluate(whole_) == size.evaluate(one_); }
  bool is_unchanged(std::span<const Dim> sizes) const {
    return std::ranges::all_of(sizes, [&](const Dim& size) { return is_unchanged(size); });
  }
  bool is_unchanged(const ir::Access& access, std::span<const ir::Lookup> lookups = {}) const {
    return is_unchanged(access.offset) && is_unchanged(access.strides) &&
           std::ranges::all_of(
               lookups, [&](const ir::Lookup& each) { return is_unchanged(each.stride) && is_unchanged(each.extent); });
  }

  bool counts_samples(const Shape& shape) const {
    return !shape.empty() && shape[0].evaluate(whole_) == samples_ && shape[0].evaluate(one_) == 1 &&
           is_unchanged(std::span(shape).subspan(1));
  }

  bool anchor_separates(const ir::Region& region) {
    const ir::Value anchor = region.anchor;
    if (anchor == nullptr) return true;
    if (anchor->is<ir::Reduce, ir::Scan, ir::Softmax, ir::Normalize>()) return ir::row_axes(*anchor).front() != 0;
    const auto* convolution = anchor->as<ir::Convolution>();
    const auto* window = anchor->as<ir::Window>();
    if (convolution == nullptr && window == nullptr && !anchor->is<ir::Product>()) return false;
    if (convolution != nullptr && !is_unchanged(convolution->sliding.pads)) return false;
    if (window != nullptr && !is_unchanged(window->sliding.pads)) return false;

    const ir::Operand& data = region.operands[0];
    if (!counts_samples(data.shape) || !divide(data.access, data.shape)) return false;
    if (window != nullptr) return true;
    const ir::Operand& weights = region.operands[1];
    const bool has_batch_axis = convolution == nullptr && anchor->rank() > 2;
    const bool is_common =
        has_batch_axis ? counts_samples(weights.shape) && weights.access.strides[0] == 0 : is_unchanged(weights.shape);
    return is_common && share(weights.access);
  }

  bool share(const ir::Access& access, std::span<const ir::Lookup> lookups = {}) {
    const ir::Buffer& buffer = schedule_.buffers[access.buffer];
    shared_bytes_ += buffer.size.evaluate(whole_) * tile_bytes_of(buffer.dtype);
    return is_unchanged(access, lookups) && is_unchanged(buffer.size) && claim(access.buffer, 0);
  }

  bool divide(const ir::Access& access, const Shape& shape, std::span<const ir::Lookup> lookups = {}) {
    const ir::Buffer& buffer = schedule_.buffers[access.buffer];
    if (buffer.dtype == DType::kString || is_sub_byte(buffer.dtype) || !is_unchanged(access, lookups)) return false;
    const Interval reach = reach_of(access, shape, lookups, 0, one_);
    const int64_t pitch = access.strides[0].evaluate(one_);
    sample_bytes_ += pitch * tile_bytes_of(buffer.dtype);
    return reach.begin >= 0 && reach.end <= pitch && pitch > 0 && buffer.size.evaluate(one_) == pitch &&
           buffer.size.evaluate(whole_) == pitch * samples_ &&
           claim(access.buffer, pitch * tile_bytes_of(buffer.dtype));
  }

  bool claim(int buffer, int64_t pitch) { return pitches_.try_emplace(buffer, pitch).first->second == pitch; }

  const ir::Schedule& schedule_;
  std::span<const int64_t> whole_;
  std::span<const int64_t> one_;
  int64_t samples_;
  std::map<int, int64_t> pitches_;
  int64_t shared_bytes_ = 0;
  int64_t sample_bytes_ = 0;
};

// The longest group that starts at a region. It may be empty, and has no samples if it would not pay.
SampleGroup grow_group(const ir::Schedule& schedule, std::span<const int64_t> symbols, int threads, size_t first) {
  SampleGroup group{first, first};
  const Shape& domain = schedule.regions[first].domain;
  const std::optional<int> batch = domain.empty() ? std::nullopt : domain[0].as_symbol();
  if (!batch) return group;
  group.samples = symbols[*batch];
  if (group.samples < 2 || round_up(group.samples, threads) * 9 > group.samples * 10) return group;
  group.symbols.assign(symbols.begin(), symbols.end());
  group.symbols[*batch] = 1;
  group.pitches.resize(schedule.buffers.size());

  int64_t largest_sample = 0;
  int64_t recent_sample = 0;
  for (; group.end_region < schedule.regions.size(); ++group.end_region) {
    SampleView view(schedule, symbols, group);
    if (!view.separates(schedule.regions[group.end_region])) break;
    // Each sample reads the weights again, which must cost less than the traffic that it saves. A gate's small values
    // count as the large one that waits for them.
    if (view.sample_bytes() * 16 > recent_sample) recent_sample = view.sample_bytes();
    if (view.shared_bytes() > recent_sample) break;
    largest_sample = std::max(largest_sample, view.sample_bytes());
    for (const auto& [buffer, pitch] : view.pitches()) group.pitches[buffer] = pitch;
  }
  const bool pays = group.end_region > first + 1 && largest_sample * group.samples > threads * kSpillingBytes;
  if (!pays) group.samples = 0;
  return group;
}

}  // namespace

std::vector<SampleGroup> find_sample_groups(const ir::Schedule& schedule, std::span<const int64_t> symbols,
                                            int threads) {
  std::vector<SampleGroup> groups;
  for (size_t first = 0; first < schedule.regions.size();) {
    SampleGroup group = grow_group(schedule, symbols, threads, first);
    const bool is_empty = group.end_region == first;
    first = std::max(group.end_region, first + 1);
    if (!is_empty && group.samples > 0) groups.push_back(std::move(group));
  }
  return groups;
}

}  // namespace glowplug::cpu
