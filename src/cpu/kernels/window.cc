#include "cpu/loops/window.h"

#include "cpu/kernels/convolution.h"
#include "cpu/kernels/slide.h"
#include "cpu/loops/elements.h"

// Pooling, and convolution that is depthwise or has narrow groups, a line of pixels at a time.
namespace glowplug::cpu {
namespace {

constexpr int64_t kWindowBlockElements = 2 * TileProgram::kTileElements;

// Positions along the last axis that have the same taps.
struct Span {
  int64_t start;
  int64_t pixels;
  std::pair<int64_t, int64_t> taps;
};

std::vector<Span> spans_of(const Slide& slide) {
  std::vector<Span> spans;
  for (int64_t position = 0; position < slide.positions; ++position) {
    if (spans.empty() || spans.back().taps != slide.taps_at(position))
      spans.push_back({position, 0, slide.taps_at(position)});
    ++spans.back().pixels;
  }
  return spans;
}

WindowKind kind_of(const ir::Window* window) {
  if (window == nullptr) return WindowKind::kWeightedSum;
  if (window->reduction == ir::Reduction::kMax) return WindowKind::kMax;
  return window->reduction == ir::Reduction::kMean ? WindowKind::kMean : WindowKind::kSum;
}

// A row of weights for each turn and tap. A channel's weight is that of the filter whose sum the later turns will
// bring home.
void pack_taps(const Strided& filters, const std::byte* first, std::byte* target) {
  const int64_t bytes = tile_bytes_of(filters.dtype);
  const int64_t group = filters.extents[kChannelAxis];
  const int64_t channels = filters.extents[0];
  const IndexSpace taps = filters.space(axis_range(kFirstSpatialAxis, filters.rank()));
  for (int64_t turn = 0; turn < group; ++turn) {
    for (int64_t tap = 0; tap < taps.size(); ++tap, target += channels * bytes) {
      for (int64_t channel = 0; channel < group; ++channel) {
        const int64_t filter = (channel + group - 1 - turn) % group;
        const int64_t offset = filter * filters.strides[0] + channel * filters.strides[kChannelAxis] + taps.offset(tap);
        copy_grid({const_cast<std::byte*>(first) + offset * bytes, 0, group * filters.strides[0] * bytes},
                  {target + channel * bytes, 0, group * bytes}, 1, channels / group, bytes);
      }
    }
  }
}

class WindowTask final : public Task {
 public:
  WindowTask(const ir::Schedule& schedule, const ir::Region& region, const std::byte* packed, Planner& planner)
      : kind_(kind_of(region.anchor->as<ir::Window>())),
        type_(working_type(region.anchor->dtype)),
        loop_(window_loop(type_)),
        image_(staging_.stage({schedule, region.operands[0], planner.symbols()}, type_, kChannelAxis, planner)),
        channels_(image_.extents[kChannelAxis]),
        packed_(packed),
        epilogue_(region, type_, pixel_axes(image_.rank()), kChannelAxis, planner) {
    const auto* window = region.anchor->as<ir::Window>();
    const Extents result = evaluate(region.domain, planner.symbols());
    Extents kernel = window != nullptr ? window->kernel : evaluate(region.operands[1].shape, planner.symbols());
    if (window == nullptr) {
      group_ = kernel[kChannelAxis];
      kernel.erase(kernel.begin(), kernel.begin() + kFirstSpatialAxis);
    }
    turn_step_ = element_count(kernel) * channels_;
    describe_slides(window != nullptr ? window->sliding : region.anchor->as<ir::Convolution>()->sliding, kernel, result,
                    planner.symbols());
    if (window == nullptr && packed == nullptr) {
      filters_ = staging_.stage({schedule, region.operands[1], planner.symbols()}, type_, 0, planner);
      weights_buffer_ = planner.shared_buffer();
      weights_ = planner.reserve_shared(element_count(filters_.extents) * tile_bytes_of(type_));
    }

    const int64_t width = slides_.back().positions;
    spans_ = spans_of(slides_.back());
    lines_ = element_count(result) == 0 ? 0 : element_count(result) / (width * channels_);
    if (window == nullptr && type_ == DType::kFloat32 && slides_.back().dilation == 1) {
      streams_ = element_count(image_.extents) * kFloatBytes >= kStreamingBytes;
      strips_ = strip_loop(kernel.back(), slides_.back().stride, channels_);
    }
    const int64_t most_pixels = divide_up(kWindowBlockElements, std::max<int64_t>(channels_, 1)) + kernel.back();
    block_pixels_ = round_up(even_part(width, most_pixels), strips_ != nullptr ? kStripPixels : 4);
    worth_sharing_ =
        planner.threads_for(static_cast<double>(element_count(result) * (group_ * element_count(kernel) + 1))) > 1;
    taps_ = planner.reserve_for_worker(element_count(kernel) * static_cast<int64_t>(sizeof(Tap)));
    room_ = planner.reserve_for_worker(std::min(block_pixels_, width) * channels_ * tile_bytes_of(type_));
  }

  void run(const Context& context) const override {
    staging_.run(context);
    const std::byte* weights = packed_;
    if (weights_buffer_ >= 0) {
      pack_taps(filters_, filters_.data(context.worker()), context.buffers[weights_buffer_] + weights_);
      weights = context.buffers[weights_buffer_] + weights_;
    }
    const int64_t blocks = divide_up(slides_.back().positions, block_pixels_);
    context.shared_if(worth_sharing_).for_each(lines_ * blocks, [&](int64_t item, const Worker& worker) {
      run_block(worker, item / blocks, item % blocks * block_pixels_, weights);
    });
  }

 private:
  void describe_slides(const ir::Sliding& sliding, const Extents& kernel, const Extents& result,
                       std::span<const int64_t> symbols) {
    slides_.resize(kernel.size());
    int64_t weight_step = channels_;
    for (int spatial = static_cast<int>(kernel.size()) - 1; spatial >= 0; --spatial) {
      const int axis = kFirstSpatialAxis + spatial;
      slides_[spatial] = Slide::of(sliding, spatial, kernel, image_.extents[axis], result[axis],
                                   {image_.strides[axis], weight_step}, symbols);
      weight_step *= kernel[spatial];
    }
  }

  // The taps on all axes but the last, which every pixel of a line shares.
  std::span<const Tap> outer_taps(const Worker& worker, int64_t line) const {
    Tap* taps = reinterpret_cast<Tap*>(worker.scratch + taps_);
    taps[0] = {};
    int64_t count = 1;
    for (auto slide = slides_.rbegin() + 1; slide != slides_.rend(); ++slide) {
      const int64_t position = line % slide->positions;
      line /= slide->positions;
      const auto [first, length] = slide->taps_at(position);
      for (int64_t tap = length - 1; tap >= 0; --tap) {
        const Tap move = slide->tap_at(position, first + tap);
        for (int64_t index = 0; index < count; ++index) {
          taps[tap * count + index] = {taps[index].input + move.input, taps[index].weight + move.weight};
        }
      }
      count *= length;
    }
    for (Tap& tap : std::span(taps, count)) tap.input += line * image_.strides[0];
    return {taps, static_cast<size_t>(count)};
  }

  void run_block(const Worker& worker, int64_t line, int64_t start, const std::byte* weights) const {
    const Slide& slide = slides_.back();
    const int64_t end = std::min(start + block_pixels_, slide.positions);
    const Block block{line * slide.positions + start, end - start, 0, channels_};
    const Tile target = epilogue_.target(worker, block, {worker.scratch + room_, channels_ * tile_bytes_of(type_)});
    WindowRun run{.kind = kind_,
                  .input = image_.data(worker),
                  .weights = weights,
                  .lines = outer_taps(worker, line),
                  .tap_step = {slide.dilation * slide.step.input, slide.step.weight},
                  .pixel_step = slide.stride * slide.step.input,
                  .channels = channels_,
                  .group = group_,
                  .turn_step = turn_step_};
    if (strips_ != nullptr && block.rows >= kStripPixels) {
      run.first = slide.tap_at(start, 0);
      run.pixels = block.rows;
      run.finish = epilogue_.finish(worker, block);
      run.out = target;
      run.streams = streams_;
      const int64_t begin = slide.pad - start * slide.stride;
      strips_(run, begin, begin + slide.size);
    } else {
      run_spans(worker, run, block, start, target);
    }
    epilogue_.complete(worker, block, target);
  }

  void run_spans(const Worker& worker, WindowRun& run, const Block& block, int64_t start, Tile target) const {
    for (const Span& span : spans_) {
      const int64_t first = std::max(span.start, start);
      run.pixels = std::min(span.start + span.pixels, start + block.rows) - first;
      if (run.pixels <= 0) continue;
      run.first = slides_.back().tap_at(first, span.taps.first);
      run.line_length = span.taps.second;
      run.finish = epilogue_.finish(worker, {block.row + first - start, run.pixels, 0, channels_});
      run.out = target.from(first - start);
      loop_(run);
    }
  }

  WindowKind kind_;
  DType type_;
  WindowLoop loop_;
  StripLoop strips_ = nullptr;
  bool streams_ = false;
  Staging staging_;
  Strided image_;
  int64_t channels_;
  int64_t group_ = 1;
  int64_t turn_step_;
  const std::byte* packed_;
  Epilogue epilogue_;
  std::vector<Slide> slides_;
  std::vector<Span> spans_;
  int64_t lines_;
  int64_t block_pixels_;
  bool worth_sharing_;
  int64_t taps_;  // these two are places in a worker's scratch
  int64_t room_;

  // Filters that are not constant are packed in each call.
  Strided filters_;
  int weights_buffer_ = -1;
  int64_t weights_ = 0;
};

}  // namespace

Kernel compile_window(const KernelSource& source) {
  const std::byte* packed = nullptr;
  if (source.region.anchor->is<ir::Window>()) return kernel_of<WindowTask>("pooling across channels", source, packed);
  const DType type = working_type(source.region.anchor->dtype);
  if (const auto filters = ConstantOperand::find(source, type)) {
    packed =
        filters->packed({kDepthwiseTaps}, element_count(filters->view().extents) * tile_bytes_of(type),
                        [&](const std::byte* first, std::byte* target) { pack_taps(filters->view(), first, target); });
  }
  Kernel kernel = kernel_of<WindowTask>(
      source.region.operands[1].shape[kChannelAxis] == 1 ? "depthwise" : "groups across channels", source, packed);
  kernel.packs_second_operand = packed != nullptr;
  return kernel;
}

}  // namespace glowplug::cpu
