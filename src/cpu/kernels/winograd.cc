#include "cpu/loops/winograd.h"

#include <atomic>
#include <numeric>

#include "cpu/kernels/convolution.h"
#include "cpu/loops/elements.h"

namespace glowplug::cpu {
namespace {

enum ImageAxis : uint8_t { kImage = 0, kY = kFirstSpatialAxis, kX };

constexpr int64_t kTaps = 9;
// With fewer channels, the error of the transforms is more than that of the short direct sum.
constexpr int64_t kLeastChannels = 16;
static_assert(kLeastChannels >= kLeastUncopiedChannels, "only those are sure to come with their channels last");
// The transformed filters are 25/9 as large, and need this many uses to pay for their way from memory.
constexpr int64_t kLeastPatches = 8;
constexpr int64_t kLeastPatchesBesideAmx = 18;
// What a transform costs for each term and channel, in multiply-adds.
constexpr int64_t kTransformCost = 10;
// A block's terms should fit the second-level cache, but each block also reads all the filters.
constexpr int64_t kBlockTermBytes = 192 << 10;
constexpr int64_t kLeastBlockPatches = 6 * kTileRows;
constexpr int64_t kPatchesPerFinish = 10;

int64_t patches_in(const Extents& result) {
  return result[kImage] * divide_up(result[kY], kResultSide) * divide_up(result[kX], kResultSide);
}

PanelLayout layout_of(const Strided& filters) {
  return {DType::kFloat32, filters.extents[kChannelAxis], filters.extents[0]};
}

// Each item transforms a block of patches, and then takes bands of filters through 25 products and back to pixels.
class WinogradTask final : public Task {
 public:
  WinogradTask(const ir::Schedule& schedule, const ir::Region& region, const ConstantOperand& filters, Planner& planner)
      : schedule_(schedule),
        region_(region),
        filters_(filters),
        symbols_(planner.symbols().begin(), planner.symbols().end()),
        packed_(winograd_filters(filters)),
        layout_(layout_of(filters.view())),
        image_(staging_.stage({schedule, region.operands[0], symbols_}, DType::kFloat32, kChannelAxis, planner)),
        channels_(image_.extents[kChannelAxis]),
        result_(evaluate(region.domain, symbols_)),
        pads_(evaluate(region.anchor->as<ir::Convolution>()->sliding.pads, symbols_)),
        across_(divide_up(result_[kX], kResultSide)),
        down_(divide_up(result_[kY], kResultSide)),
        patches_(patches_in(result_)),
        zeros_(channels_),
        epilogue_({.steps = region.steps,
                   .given = {0},
                   .domain = result_,
                   .row_axes = pixel_axes(4),
                   .column_axes = {kChannelAxis}},
                  planner) {
    divide_work(planner.threads_for(product_work(patches_, result_[kChannelAxis], kPatchTerms * channels_)));
    for (int64_t patch = 0; patch < block_patches_; ++patch) patch_offsets_.push_back(patch * channels_);
    term_pitch_ = odd_pitch(block_patches_ * channels_ * kFloatBytes);
    sum_pitch_ = odd_pitch(block_patches_ * kBandColumns * kFloatBytes);
    terms_ = planner.reserve_for_worker(kPatchTerms * term_pitch_);
    sums_ = planner.reserve_for_worker(kPatchTerms * sum_pitch_);
    lines_ = planner.reserve_for_worker(kPatchesPerFinish * kResultSide * kResultSide * kBandColumns * kFloatBytes);
  }

  void run(const Context& context) const override {
    staging_.run(context);
    const int64_t parts = divide_up(result_[kChannelAxis], part_columns_);
    std::atomic<bool> finite = true;
    context.shared_if(worth_sharing_)
        .for_each(divide_up(patches_, block_patches_) * parts, [&](int64_t item, const Worker& worker) {
          const int64_t first = item / parts * block_patches_;
          const int64_t column = item % parts * part_columns_;
          const Block part{first, std::min(block_patches_, patches_ - first), column,
                           std::min(part_columns_, result_[kChannelAxis] - column)};
          if (!run_part(worker, part)) finite = false;
        });
    if (!finite) run_directly(context);
  }

 private:
  struct Corner {
    int64_t batch;
    int64_t y;
    int64_t x;
  };

  // Splitting the filters repeats the patches' transforms, so it is for when there are too few blocks to share.
  void divide_work(int64_t threads) {
    worth_sharing_ = threads > 1;
    const int64_t most = std::max(kBlockTermBytes / (kPatchTerms * channels_ * kFloatBytes), kLeastBlockPatches);
    const int64_t bands = divide_up(result_[kChannelAxis], kBandColumns);
    const int64_t blocks = divide_up(patches_, most);
    const int64_t parts = blocks >= 2 * threads ? 1 : std::min(bands, threads / std::gcd(blocks, threads));
    part_columns_ = divide_up(bands, parts) * kBandColumns;
    block_patches_ = choose_block_rows(patches_, most, divide_up(result_[kChannelAxis], part_columns_), threads);
  }

  Corner corner_of(int64_t patch) const {
    return {patch / across_ / down_, patch / across_ % down_ * kResultSide, patch % across_ * kResultSide};
  }

  // The rows of `part` are patches. False if a result is not finite.
  bool run_part(const Worker& worker, const Block& part) const {
    const Tile terms{worker.scratch + terms_, term_pitch_};
    for (int64_t patch = 0; patch < part.rows; ++patch) {
      loops_.transform_patch(pixels_of(worker, corner_of(part.row + patch)),
                             terms.from(0, patch * channels_ * kFloatBytes), channels_);
    }
    const int64_t end = part.column + part.columns;
    for (int64_t column = part.column; column < end; column += kBandColumns) {
      const Block band{part.row, part.rows, column, std::min(kBandColumns, end - column)};
      multiply(worker, band);
      if (!finish(worker, band)) return false;
    }
    return true;
  }

  Patch pixels_of(const Worker& worker, const Corner& corner) const {
    const auto* image = reinterpret_cast<const float*>(image_.data(worker, corner.batch * image_.strides[kImage]));
    Patch pixels;
    auto* pixel = pixels.data();
    for (int64_t y = corner.y - pads_[0]; y < corner.y - pads_[0] + kPatchSide; ++y) {
      for (int64_t x = corner.x - pads_[1]; x < corner.x - pads_[1] + kPatchSide; ++x) {
        const bool inside = y >= 0 && y < image_.extents[kY] && x >= 0 && x < image_.extents[kX];
        *pixel++ = inside ? image + y * image_.strides[kY] + x * image_.strides[kX] : zeros_.data();
      }
    }
    return pixels;
  }

  void multiply(const Worker& worker, const Block& band) const {
    const Segment depth{0, channels_};
    PanelProduct product{
        .row_offsets = std::span(patch_offsets_).first(band.rows), .segments = {&depth, 1}, .columns = band.columns};
    for (int term = 0; term < kPatchTerms; ++term) {
      product.left = worker.scratch + terms_ + term * term_pitch_;
      product.right = layout_.panels_in(packed_ + term * odd_pitch(layout_.bytes()), band.column);
      product.out = {worker.scratch + sums_ + term * sum_pitch_, band.columns * kFloatBytes};
      product.next = term + 1 < kPatchTerms ? product.right.first.data + odd_pitch(layout_.bytes()) : packed_;
      layout_.loop().multiply(product);
    }
  }

  // Takes neighbouring patches together, so that the epilogue gets long lines.
  bool finish(const Worker& worker, const Block& band) const {
    const int64_t pixel_bytes = band.columns * kFloatBytes;
    const Tile sums{worker.scratch + sums_, sum_pitch_};
    const Tile lines{worker.scratch + lines_, kPatchesPerFinish * kResultSide * pixel_bytes};
    for (int64_t first = 0; first < band.rows;) {
      const Corner corner = corner_of(band.row + first);
      const int64_t count = std::min({kPatchesPerFinish, band.rows - first, across_ - corner.x / kResultSide});
      for (int64_t patch = 0; patch < count; ++patch, ++first) {
        const Tile target = lines.from(0, patch * kResultSide * pixel_bytes);
        if (!loops_.transform_results(sums.from(0, first * pixel_bytes), target, band.columns)) return false;
      }
      const int64_t pixels = std::min(count * kResultSide, result_[kX] - corner.x);
      for (int64_t line = 0; line < std::min<int64_t>(kResultSide, result_[kY] - corner.y); ++line) {
        const int64_t row = (corner.batch * result_[kY] + corner.y + line) * result_[kX] + corner.x;
        epilogue_.run(worker, {row, pixels, band.column, band.columns}, {lines.from(line).data, pixel_bytes});
      }
    }
    return true;
  }

  // The transforms spread an infinity or a NaN over its whole patch, so such a call starts again with the direct sum.
  void run_directly(const Context& context) const {
    run_once([&](Planner& planner) { return plan_implicit_gemm(schedule_, region_, &filters_, planner); }, symbols_,
             {context.buffers, context.buffers + schedule_.buffers.size()}, context.pool);
  }

  const ir::Schedule& schedule_;
  const ir::Region& region_;
  ConstantOperand filters_;
  Extents symbols_;
  const std::byte* packed_;
  PanelLayout layout_;
  WinogradLoops loops_ = winograd_loops();
  Staging staging_;
  Strided image_;
  int64_t channels_;
  Extents result_;
  Extents pads_;
  int64_t across_;  // these three count patches
  int64_t down_;
  int64_t patches_;
  std::vector<float> zeros_;  // a pixel outside the image
  TileProgram epilogue_;
  bool worth_sharing_;
  int64_t block_patches_;
  int64_t part_columns_;
  Extents patch_offsets_;
  int64_t term_pitch_;
  int64_t sum_pitch_;
  int64_t terms_;  // these three are places in a worker's scratch
  int64_t sums_;
  int64_t lines_;
};

}  // namespace

bool winograd_pays(const ir::Region& region, const ConstantOperand& filters, std::span<const int64_t> symbols) {
  const auto& [sliding, groups] = *region.anchor->as<ir::Convolution>();
  const Extents& shape = filters.view().extents;
  const Extents ones{1, 1};
  if (groups != 1 || sliding.strides != ones || sliding.dilations != ones || shape[kY] != 3 || shape[kX] != 3 ||
      filters.view().dtype != DType::kFloat32) {
    return false;
  }
  const Extents result = evaluate(region.domain, symbols);
  const int64_t patches = patches_in(result);
  const int64_t channels = shape[kChannelAxis];
  const int64_t cost = patches * kPatchTerms * (channels * shape[0] + kTransformCost * (channels + shape[0]));
  const int64_t least_patches = amx_loop(DType::kFloat32, false) ? kLeastPatchesBesideAmx : kLeastPatches;
  return channels >= kLeastChannels && patches >= least_patches && cost < element_count(result) * kTaps * channels;
}

const std::byte* winograd_filters(const ConstantOperand& filters) {
  const Strided& view = filters.view();
  const PanelLayout layout = layout_of(view);
  const int64_t pitch = odd_pitch(layout.bytes());
  return filters.packed({kWinogradPanels}, kPatchTerms * pitch, [&](const std::byte* first, std::byte* target) {
    const WinogradLoops loops = winograd_loops();
    const int64_t channels = view.extents[kChannelAxis];
    const Matrices matrices{{}, view.space({kChannelAxis, kY, kX}), view.extents[0], view.strides[0]};
    const Tensor room(DType::kFloat32, {channels * kTaps, layout.width()});
    const Tile taps{static_cast<std::byte*>(room.data()), layout.width() * kFloatBytes};
    for (int64_t column = 0; column < matrices.columns; column += layout.width()) {
      pack_panel(matrices, first + column * matrices.column_stride * kFloatBytes, 0, channels * kTaps,
                 std::min(layout.width(), matrices.columns - column), kFloatBytes, taps);
      const Tile panel = layout.panels_in(target, column).first;
      for (int64_t channel = 0; channel < channels; ++channel) {
        loops.transform_filters(taps.from(channel * kTaps), {panel.from(channel).data, pitch}, layout.width());
      }
    }
  });
}

std::unique_ptr<Task> plan_winograd(const ir::Schedule& schedule, const ir::Region& region,
                                    const ConstantOperand& filters, Planner& planner) {
  return std::make_unique<WinogradTask>(schedule, region, filters, planner);
}

}  // namespace glowplug::cpu
