#include <cstring>

#include "cpu/kernels/convolution.h"
#include "cpu/kernels/slide.h"
#include "cpu/loops/planes.h"

// Depthwise convolution of channels-first images, such as a blur, which may have too few channels to fill a vector.
namespace glowplug::cpu {
namespace {

constexpr int64_t kFilteredElements = 4 * TileProgram::kTileElements;

// An item copies a part of one plane, with zeros around it, and filters that.
class PlaneFilterTask final : public Task {
 public:
  PlaneFilterTask(const ir::Schedule& schedule, const ir::Region& region, Planner& planner)
      : image_(schedule, region.operands[0], planner.symbols()),
        filters_(schedule, region.operands[1], planner.symbols()),
        last_(image_.rank() - 1),
        result_(evaluate(region.domain, planner.symbols())),
        planes_(image_.space({0, kChannelAxis})),
        down_(last_ == kFirstSpatialAxis ? Slide{1, 1, 1, 1, 1, 0, {}} : slide_of(region, last_ - 1, planner)),
        along_(slide_of(region, last_, planner)),
        block_columns_(even_part(along_.positions, kFilteredElements)),
        block_lines_(even_part(down_.positions, kFilteredElements / block_columns_)),
        pitch_(along_.reach_of(block_columns_) + kLineSlack),
        worth_sharing_(planner.threads_for(static_cast<double>(element_count(result_)) * down_.kernel * along_.kernel) >
                       1),
        epilogue_({.steps = region.steps,
                   .given = {0},
                   .domain = result_,
                   .row_axes = axis_range(0, last_),
                   .column_axes = {last_}},
                  planner),
        padded_(planner.reserve_for_worker(down_.reach_of(block_lines_) * pitch_ * kFloatBytes)),
        room_(planner.reserve_for_worker(block_lines_ * block_columns_ * kFloatBytes)) {
    for (int64_t y = 0; y < down_.kernel; ++y) {
      for (int64_t x = 0; x < along_.kernel; ++x) {
        taps_.push_back(
            {y * down_.dilation * pitch_ + x * along_.dilation, y * down_.step.weight + x * along_.step.weight});
      }
    }
  }

  void run(const Context& context) const override {
    const int64_t across = divide_up(along_.positions, block_columns_);
    const int64_t down = divide_up(down_.positions, block_lines_);
    context.shared_if(worth_sharing_).for_each(planes_.size() * down * across, [&](int64_t item, const Worker& worker) {
      const int64_t y = item / across % down * block_lines_;
      const int64_t x = item % across * block_columns_;
      filter(worker, item / across / down,
             {y, std::min(block_lines_, down_.positions - y), x, std::min(block_columns_, along_.positions - x)});
    });
  }

 private:
  Slide slide_of(const ir::Region& region, int axis, const Planner& planner) const {
    return Slide::of(region.anchor->as<ir::Convolution>()->sliding, axis - kFirstSpatialAxis,
                     {filters_.extents.begin() + kFirstSpatialAxis, filters_.extents.end()}, image_.extents[axis],
                     result_[axis], {image_.strides[axis], filters_.strides[axis]}, planner.symbols());
  }

  void copy_with_zeros(const Worker& worker, int64_t plane, const Block& part, Tile padded) const {
    const int64_t left = part.column * along_.stride - along_.pad;
    const int64_t begin = std::max<int64_t>(left, 0);
    const int64_t end = std::min(left + along_.reach_of(part.columns), along_.size);
    const int64_t lines = down_.reach_of(part.rows);
    std::memset(padded.data, 0, lines * padded.pitch);
    for (int64_t line = 0, y = part.row * down_.stride - down_.pad; line < lines; ++line, ++y) {
      if (y < 0 || y >= down_.size || begin >= end) continue;
      std::memcpy(padded.row<float>(line) + (begin - left),
                  image_.data(worker, planes_.offset(plane) + y * down_.step.input + begin),
                  (end - begin) * kFloatBytes);
    }
  }

  void filter(const Worker& worker, int64_t plane, const Block& part) const {
    const Tile padded{worker.scratch + padded_, pitch_ * kFloatBytes};
    copy_with_zeros(worker, plane, part, padded);
    const Block block{plane * down_.positions + part.row, part.rows, part.column, part.columns};
    const Tile out = epilogue_.home_of_given(worker, block, {worker.scratch + room_, part.columns * kFloatBytes});
    const std::byte* weights = filters_.data(worker, plane % result_[kChannelAxis] * filters_.strides[0]);
    filter_lines({padded.data, down_.stride * padded.pitch}, along_.stride, taps_,
                 reinterpret_cast<const float*>(weights), out, part.rows, part.columns);
    epilogue_.run(worker, block, out);
  }

  Strided image_;
  Strided filters_;
  int last_;
  Extents result_;
  IndexSpace planes_;
  Slide down_;
  Slide along_;
  int64_t block_columns_;
  int64_t block_lines_;
  int64_t pitch_;  // of the copy, in elements
  bool worth_sharing_;
  TileProgram epilogue_;
  int64_t padded_;  // these two are places in a worker's scratch
  int64_t room_;
  std::vector<Tap> taps_;
};

}  // namespace

Kernel compile_plane_filters(const KernelSource& source) {
  return kernel_of<PlaneFilterTask>("depthwise along lines", source);
}

}  // namespace glowplug::cpu
