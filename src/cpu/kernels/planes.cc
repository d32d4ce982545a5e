#include "cpu/loops/planes.h"

#include "cpu/kernels/convolution.h"
#include "cpu/kernels/slide.h"

// Pooling of channels-first images, which saves two transpositions where no convolution is near.
namespace glowplug::cpu {
namespace {

constexpr int64_t kPlaneBlockElements = TileProgram::kTileElements;

class PlanesTask final : public Task {
 public:
  PlanesTask(const ir::Schedule& schedule, const ir::Region& region, Planner& planner)
      : how_(*region.anchor->as<ir::Window>()),
        loops_(plane_loops(how_.reduction != ir::Reduction::kMax)),
        image_(schedule, region.operands[0], planner.symbols()),
        last_(image_.rank() - 1),
        result_(evaluate(region.domain, planner.symbols())),
        planes_(image_.space({0, kChannelAxis})),
        down_(last_ == kFirstSpatialAxis ? Slide{1, 1, 1, 1, 1, 0, {}} : slide_of(last_ - 1, planner)),
        along_(slide_of(last_, planner)),
        before_(std::max<int64_t>(along_.pad, 0)),
        pitch_(before_ + std::max(along_.size, along_.positions * along_.stride - along_.pad) +
               along_.kernel * along_.dilation + kLineSlack),
        block_lines_(std::max<int64_t>(kPlaneBlockElements / pitch_, 1)),
        lines_(along_.positions == 0 ? 0 : planes_.size() * down_.positions),
        parts_(planner.parts_for(static_cast<double>(element_count(result_) * (down_.kernel + along_.kernel)))),
        epilogue_({.steps = region.steps,
                   .given = {0},
                   .domain = result_,
                   .row_axes = axis_range(0, last_),
                   .column_axes = {last_}},
                  planner),
        padded_(planner.reserve_for_worker(block_lines_ * pitch_ * kFloatBytes)),
        room_(planner.reserve_for_worker(block_lines_ * along_.positions * kFloatBytes)) {
    for (int64_t y = 0; y < down_.positions; ++y) line_taps_.push_back(down_.taps_at(y));
    for (int64_t x = 0; x < along_.positions; ++x) counts_.push_back(static_cast<float>(along_.taps_at(x).second));
  }

  void run(const Context& context) const override {
    context.for_each(std::min(parts_, lines_), [&](int64_t part, const Worker& worker) {
      const int64_t parts = std::min(parts_, lines_);
      const int64_t end = lines_ * (part + 1) / parts;
      std::fill_n(reinterpret_cast<float*>(worker.scratch + padded_), block_lines_ * pitch_, identity());
      for (int64_t line = lines_ * part / parts; line < end; line += block_lines_) {
        run_block(worker, {line, std::min(block_lines_, end - line), 0, along_.positions});
      }
    });
  }

 private:
  Slide slide_of(int axis, const Planner& planner) const {
    return Slide::of(how_.sliding, axis - kFirstSpatialAxis, how_.kernel, image_.extents[axis], result_[axis],
                     {image_.strides[axis]}, planner.symbols());
  }

  float identity() const { return how_.reduction == ir::Reduction::kMax ? -kInfinity : 0; }

  void run_block(const Worker& worker, const Block& block) const {
    const Tile padded{worker.scratch + padded_ + before_ * kFloatBytes, pitch_ * kFloatBytes};
    const int64_t first_y = block.row % down_.positions;
    int64_t plane = block.row / down_.positions;
    std::byte* origin = image_.data(worker, planes_.offset(plane));
    for (int64_t row = 0, y = first_y; row < block.rows; ++row, ++y) {
      if (y == down_.positions) y = 0, origin = image_.data(worker, planes_.offset(++plane));
      const auto [first, count] = line_taps_[y];
      if (count == 0) {
        std::fill_n(padded.row<float>(row), along_.size, identity());
        continue;
      }
      const Tile lines{origin + down_.tap_at(y, first).input * kFloatBytes,
                       down_.dilation * down_.step.input * kFloatBytes};
      loops_.down(lines, count, padded.row<float>(row), along_.size);
    }
    const Tile out = epilogue_.home_of_given(worker, block, {worker.scratch + room_, block.columns * kFloatBytes});
    for (int64_t row = 0, y = first_y; row < block.rows; ++row, y = y + 1 == down_.positions ? 0 : y + 1) {
      loops_.along(padded.row<float>(row) - along_.pad, along_.kernel, along_.stride, along_.dilation,
                   out.row<float>(row), block.columns);
      if (how_.reduction == ir::Reduction::kMean) {
        loops_.divide(out.row<float>(row), counts_.data(), static_cast<float>(line_taps_[y].second), block.columns);
      }
    }
    epilogue_.run(worker, block, out);
  }

  const ir::Window& how_;
  PlaneLoops loops_;
  Strided image_;
  int last_;
  Extents result_;
  IndexSpace planes_;
  Slide down_;
  Slide along_;
  int64_t before_;  // these two are of a padded line, in elements
  int64_t pitch_;
  int64_t block_lines_;
  int64_t lines_;
  int64_t parts_;
  TileProgram epilogue_;
  int64_t padded_;  // these two are places in a worker's scratch
  int64_t room_;
  std::vector<std::pair<int64_t, int64_t>> line_taps_;
  std::vector<float> counts_;  // of the taps along a line
};

}  // namespace

bool slides_on_planes(const ir::Node& node) {
  if (node.dtype != DType::kFloat32 || node.rank() <= kFirstSpatialAxis || node.rank() > kFirstSpatialAxis + 2)
    return false;
  const auto* convolution = node.as<ir::Convolution>();
  if (convolution == nullptr) return node.as<ir::Window>()->sliding.strides.back() <= 2;
  // The copy of a plane has room for every tap, which wide dilations or strides would leave mostly unused.
  constexpr int64_t kWidestStep = 8;
  const auto& [sliding, groups] = *convolution;
  const Shape& filters = node.operands[1]->shape;
  return node.operands[0]->dtype == DType::kFloat32 && filters[0] == groups && filters[kChannelAxis] == 1 &&
         std::ranges::max(sliding.strides) <= 2 && std::ranges::max(sliding.dilations) <= kWidestStep;
}

bool runs_along_lines(const ir::Region& region) {
  const Shape& strides = region.operands[0].access.strides;
  return strides.back() == 1 && strides[kChannelAxis] != 1 && slides_on_planes(*region.anchor);
}

Kernel compile_pooling(const KernelSource& source) {
  return runs_along_lines(source.region) ? kernel_of<PlanesTask>("pooling along lines", source)
                                         : compile_window(source);
}

}  // namespace glowplug::cpu
