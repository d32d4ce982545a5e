#include "cpu/bands/lines.h"

#include "cpu/kernels/convolution.h"
#include "ir/row_axes.h"

namespace glowplug::cpu {
namespace {

constexpr int kNoAxis = -1;

bool touches_memory(const ir::Step& step) { return step.reads() || step.writes(); }

}  // namespace

std::optional<Lines> Lines::of(const ir::Schedule& schedule, const ir::Region& region,
                               std::span<const int64_t> symbols) {
  const Extents domain = evaluate(region.domain, symbols);
  const auto store = std::ranges::find_last_if(region.steps, &ir::Step::writes).begin();
  if (store == region.steps.end() || element_count(domain) <= 1) return {};
  const Extents strides = evaluate(store->access.strides, symbols);
  Lines lines(schedule, region);
  lines.axis_ = std::ranges::max(axis_range(0, static_cast<int>(domain.size())), {},
                                 [&](int axis) { return domain[axis] > 1 ? strides[axis] : 0; });
  lines.count_ = domain[lines.axis_];
  // Two counts must have a product.
  if (lines.count_ > INT32_MAX || !lines.add_operands(symbols)) return {};

  for (const ir::Step& step : region.steps) {
    if (step.kind == ir::Step::Kind::kIndex && step.access.strides[lines.axis_] != 0) return {};
    if (step.writes() && !step.lookups.empty()) return {};
    if (touches_memory(step)) lines.add_track(step.access, region.domain, lines.axis_, symbols, &step);
  }
  const bool can_shift = std::ranges::all_of(lines.tracks_, [&](const Track& track) {
    const DType type = schedule.buffers[track.buffer].dtype;
    return track.stride >= (track.writes ? 1 : 0) && type != DType::kString && !is_sub_byte(type);
  });
  return can_shift ? std::optional(std::move(lines)) : std::nullopt;
}

bool Lines::add_operands(std::span<const int64_t> symbols) {
  const ir::Value anchor = region_->anchor;
  if (anchor == nullptr) return true;
  if (anchor->is<ir::Reduce, ir::Softmax, ir::Normalize>()) return !std::ranges::contains(ir::row_axes(*anchor), axis_);
  if (const auto* window = anchor->as<ir::Window>()) {
    if (!add_window(window->sliding, window->kernel[0], symbols)) return false;
  } else if (const auto* convolution = anchor->as<ir::Convolution>()) {
    const int64_t taps = region_->operands[1].shape[kFirstSpatialAxis].evaluate(symbols);
    if (!add_window(convolution->sliding, taps, symbols)) return false;
  } else if (!anchor->is<ir::Product>() || axis_ == anchor->rank() - 1) {
    return false;
  }
  for (const ir::Operand& operand : region_->operands) {
    add_track(operand.access, operand.shape, follows_lines(tracks_.size()) ? axis_ : kNoAxis, symbols);
  }
  tracks_[0].slides = window_.has_value();
  // Weights that differ by line would no longer be one constant.
  return tracks_.size() == 1 || tracks_[1].stride == 0;
}

bool Lines::add_window(const ir::Sliding& sliding, int64_t taps, std::span<const int64_t> symbols) {
  const Window window{sliding.strides[0], sliding.pads[0].evaluate(symbols), (taps - 1) * sliding.dilations[0] + 1,
                      region_->operands[0].shape[kFirstSpatialAxis].evaluate(symbols)};
  window_ = window;
  const bool all_meet_image = window.pad >= 0 && window.pad < window.height && window.image_lines > 0 &&
                              (count_ - 1) * window.stride - window.pad < window.image_lines;
  return axis_ == kFirstSpatialAxis && all_meet_image;
}

bool Lines::follows_lines(size_t operand) const {
  return operand == 0 || (region_->anchor->is<ir::Product>() && axis_ < region_->anchor->rank() - 2);
}

void Lines::add_track(const ir::Access& access, const Shape& shape, int axis, std::span<const int64_t> symbols,
                      const ir::Step* step) {
  const Interval first =
      reach_of(access, shape, step != nullptr ? step->lookups : std::span<const ir::Lookup>(), axis, symbols);
  tracks_.push_back({access.buffer, step != nullptr && step->writes(), false,
                     axis == kNoAxis ? 0 : access.strides[axis].evaluate(symbols), first});
}

Interval Lines::own_lines(const Track& track, Interval lines) const {
  if (!track.slides) return lines;
  const auto& [stride, pad, height, image_lines] = window_.value();
  return {std::max<int64_t>(lines.begin * stride - pad, 0),
          std::min((lines.end - 1) * stride - pad + height, image_lines)};
}

Interval Lines::elements(const Track& track, Interval lines) const {
  if (lines.size() == 0) return {};
  const Interval own = own_lines(track, lines);
  return {track.first.begin + own.begin * track.stride, track.first.end + (own.end - 1) * track.stride};
}

Interval Lines::lines_reaching(const Track& track, Interval elements) const {
  if (elements.size() == 0) return {};
  const auto lines_before = [&](int64_t distance) {
    return std::min(divide_up(std::max<int64_t>(distance, 0), track.stride), count_);
  };
  return {lines_before(elements.begin - track.first.end + 1), lines_before(elements.end - track.first.begin)};
}

Lines::CutShape Lines::shape_of(Interval lines) const {
  if (!window_) return {lines.size()};
  const Interval image = own_lines(tracks_[0], lines);
  return {lines.size(), image.size(), image.begin - (lines.begin * window_->stride - window_->pad)};
}

std::unique_ptr<Lines::Cut> Lines::cut(const CutShape& shape) const {
  auto cut = std::make_unique<Cut>();
  ir::Region& region = cut->schedule.regions.emplace_back(*region_);
  const auto give_own_buffer = [&](ir::Access& access) {
    cut->schedule.buffers.push_back(schedule_->buffers[access.buffer]);
    access.buffer = static_cast<int>(cut->schedule.buffers.size()) - 1;
  };
  region.domain[axis_] = shape.lines;
  for (size_t index = 0; index < region.operands.size(); ++index) {
    give_own_buffer(region.operands[index].access);
    if (follows_lines(index)) region.operands[index].shape[axis_] = window_ ? shape.image_lines : shape.lines;
  }
  for (ir::Step& step : region.steps) {
    if (touches_memory(step)) give_own_buffer(step.access);
  }
  if (window_) {
    cut->anchor = *region.anchor;
    auto* window = std::get_if<ir::Window>(&cut->anchor.primitive);
    (window != nullptr ? window->sliding : std::get<ir::Convolution>(cut->anchor.primitive).sliding).pads[0] =
        shape.pad;
    region.anchor = &cut->anchor;
  }
  return cut;
}

}  // namespace glowplug::cpu
