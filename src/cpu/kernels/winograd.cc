#include <atomic>
#include <numeric>

#include "cpu/kernels/convolution.h"
#include "cpu/kernels/winograd_form.h"

namespace glowplug::cpu {
namespace {

using enum WinogradForm::Axis;
using PerAxis = WinogradForm::PerAxis;

// A block's terms should fit the second-level cache, but each block also reads all the filters.
constexpr int64_t kBlockTermBytes = 192 << 10;
constexpr int64_t kLeastBlockPatches = 6 * kTileRows;
constexpr int64_t kPixelsPerFinish = 30;

// Each item transforms a block of patches, and then takes bands of filters through a product for each term and back to
// pixels.
class WinogradTask final : public Task {
 public:
  WinogradTask(const ir::Schedule& schedule, const ir::Region& region, const WinogradForm& form,
               const ConstantOperand& filters, Planner& planner)
      : schedule_(schedule),
        region_(region),
        form_(form),
        filters_(filters),
        symbols_(planner.symbols().begin(), planner.symbols().end()),
        packed_(winograd_filters(form, filters)),
        image_(staging_.stage({schedule, region.operands[0], symbols_}, DType::kFloat32, kChannelAxis, planner)),
        pads_(WinogradForm::per_axis(evaluate(region.anchor->as<ir::Convolution>()->sliding.pads, symbols_), 0, 0)),
        domain_(evaluate(region.domain, symbols_)),
        zeros_(form.channels),
        epilogue_({.steps = region.steps,
                   .given = {0},
                   .domain = domain_,
                   .row_axes = pixel_axes(image_.rank()),
                   .column_axes = {kChannelAxis}},
                  planner) {
    divide_work(planner.threads_for(product_work(patches_, form.filters, form.terms() * depth_)));
    for (int64_t patch = 0; patch < block_patches_; ++patch) patch_offsets_.push_back(patch * depth_);
    term_pitch_ = odd_pitch(block_patches_ * depth_ * kFloatBytes);
    sum_pitch_ = odd_pitch(block_patches_ * kBandColumns * kFloatBytes);
    terms_ = planner.reserve_for_worker(form.terms() * term_pitch_);
    sums_ = planner.reserve_for_worker(form.terms() * sum_pitch_);
    lines_ =
        planner.reserve_for_worker(patches_per_finish_ * form.axes[kX].side * kResultSide * kBandColumns * kFloatBytes);
  }

  void run(const Context& context) const override {
    staging_.run(context);
    const int64_t parts = divide_up(form_.filters, part_columns_);
    std::atomic<bool> finite = true;
    context.shared_if(worth_sharing_)
        .for_each(divide_up(patches_, block_patches_) * parts, [&](int64_t item, const Worker& worker) {
          const int64_t first = item / parts * block_patches_;
          const int64_t column = item % parts * part_columns_;
          const Block part{first, std::min(block_patches_, patches_ - first), column,
                           std::min(part_columns_, form_.filters - column)};
          if (!run_part(worker, part)) finite = false;
        });
    if (!finite) run_directly(context);
  }

 private:
  struct Corner {
    int64_t image;
    PerAxis result;
  };

  // Splitting the filters repeats the patches' transforms, so it is for when there are too few blocks to share.
  void divide_work(int64_t threads) {
    worth_sharing_ = threads > 1;
    const int64_t most = std::max(kBlockTermBytes / (form_.terms() * depth_ * kFloatBytes), kLeastBlockPatches);
    const int64_t bands = divide_up(form_.filters, kBandColumns);
    const int64_t blocks = divide_up(patches_, most);
    const int64_t parts = blocks >= 2 * threads ? 1 : std::min(bands, threads / std::gcd(blocks, threads));
    part_columns_ = divide_up(bands, parts) * kBandColumns;
    block_patches_ = round_up(choose_block_rows(patches_, most, divide_up(form_.filters, part_columns_), threads),
                              form_.axes[kX].interleaved());
  }

  Corner corner_of(int64_t patch) const {
    const int64_t plane = patch / across_ / down_;
    return {plane / results_[kZ],
            {plane % results_[kZ], form_.axes[kY].first_result(patch / across_ % down_),
             form_.axes[kX].first_result(patch % across_)}};
  }

  // The rows of `part` are patches. False if a result is not finite.
  bool run_part(const Worker& worker, const Block& part) const {
    Tile terms{worker.scratch + terms_, term_pitch_};
    for (int64_t patch = 0; patch < part.rows; ++patch) {
      const Corner corner = corner_of(part.row + patch);
      form_.for_each_piece([&](PerAxis tap) {
        loops_.transform_patch(pixels_of(worker, corner, tap), terms, form_.channels);
        terms.data += form_.channels * kFloatBytes;
      });
    }
    const int64_t end = part.column + part.columns;
    for (int64_t column = part.column; column < end; column += kBandColumns) {
      const Block band{part.row, part.rows, column, std::min(kBandColumns, end - column)};
      multiply(worker, band);
      if (!finish(worker, band)) return false;
    }
    return true;
  }

  // For the piece of the filter that starts at `tap`.
  Patch pixels_of(const Worker& worker, const Corner& corner, const PerAxis& tap) const {
    const auto start = [&](int axis) {
      return corner.result[axis] * form_.axes[axis].stride + tap[axis] * form_.axes[axis].dilation - pads_[axis];
    };
    const auto is_inside = [&](int axis, int64_t at) { return at >= 0 && at < sizes_[axis]; };
    const auto& [_, down, across] = form_.axes;
    const auto* image = reinterpret_cast<const float*>(image_.data(worker, corner.image * image_.strides[0]));
    Patch pixels;
    auto* pixel = pixels.data();
    for (int64_t line = 0, y = start(kY); line < down.terms(); ++line, y += down.dilation) {
      const bool has_line = is_inside(kZ, start(kZ)) && is_inside(kY, y);
      const int64_t offset = start(kZ) * strides_[kZ] + y * strides_[kY];
      for (int64_t column = 0, x = start(kX); column < across.terms(); ++column, x += across.dilation)
        *pixel++ = has_line && is_inside(kX, x) ? image + (offset + x * strides_[kX]) : zeros_.data();
    }
    return pixels;
  }

  void multiply(const Worker& worker, const Block& band) const {
    const Segment depth{0, depth_};
    const int64_t term_bytes = odd_pitch(layout_.bytes());
    PanelProduct product{
        .row_offsets = std::span(patch_offsets_).first(band.rows), .segments = {&depth, 1}, .columns = band.columns};
    for (int term = 0; term < form_.terms(); ++term) {
      product.left = worker.scratch + terms_ + term * term_pitch_;
      product.right = layout_.panels_in(packed_ + term * term_bytes, band.column);
      product.out = {worker.scratch + sums_ + term * sum_pitch_, band.columns * kFloatBytes};
      if (form_.terms() * term_bytes > kStayingBytes)
        product.next = term + 1 < form_.terms() ? product.right.first.data + term_bytes : packed_;
      layout_.loop().multiply(product);
    }
  }

  // Takes neighbouring patches together, so that the epilogue gets long lines.
  bool finish(const Worker& worker, const Block& band) const {
    const auto& [_, down, across] = form_.axes;
    const int64_t pixel_bytes = band.columns * kFloatBytes;
    const Tile sums{worker.scratch + sums_, sum_pitch_};
    const Tile lines{worker.scratch + lines_, patches_per_finish_ * across.side * pixel_bytes};
    const int64_t result_step = across.side > 1 ? across.dilation * pixel_bytes : lines.pitch;
    for (int64_t first = 0; first < band.rows;) {
      const auto [image, corner] = corner_of(band.row + first);
      const int64_t count = std::min({patches_per_finish_, band.rows - first, across_ - corner[kX] / across.side});
      for (int64_t patch = 0; patch < count; ++patch, ++first) {
        const Grid target{lines.data + across.first_result(patch) * pixel_bytes, lines.pitch, result_step};
        if (!loops_.transform_results(sums.from(0, first * pixel_bytes), target, band.columns)) return false;
      }
      const int64_t pixels = std::min(count * across.side, results_[kX] - corner[kX]);
      for (int64_t line = 0, y = corner[kY]; line < down.side && y < results_[kY]; ++line, y += down.dilation) {
        const int64_t row = ((image * results_[kZ] + corner[kZ]) * results_[kY] + y) * results_[kX] + corner[kX];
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
  WinogradForm form_;
  ConstantOperand filters_;
  Extents symbols_;
  const std::byte* packed_;
  PanelLayout layout_ = form_.layout();
  WinogradLoops loops_ = form_.loops();
  int64_t depth_ = form_.depth();
  Staging staging_;
  Strided image_;
  PerAxis sizes_ = WinogradForm::per_axis(image_.extents, kFirstSpatialAxis, 1);
  PerAxis strides_ = WinogradForm::per_axis(image_.strides, kFirstSpatialAxis, 0);
  PerAxis pads_;
  Extents domain_;
  PerAxis results_ = WinogradForm::per_axis(domain_, kFirstSpatialAxis, 1);
  int64_t across_ = form_.axes[kX].patches(results_[kX]);  // these four count patches
  int64_t down_ = form_.axes[kY].patches(results_[kY]);
  int64_t patches_ = form_.patches(domain_);
  int64_t patches_per_finish_ = round_up(kPixelsPerFinish / form_.axes[kX].side, form_.axes[kX].interleaved());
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

std::unique_ptr<Task> plan_winograd(const ir::Schedule& schedule, const ir::Region& region, const WinogradForm& form,
                                    const ConstantOperand& filters, Planner& planner) {
  return std::make_unique<WinogradTask>(schedule, region, form, filters, planner);
}

}  // namespace glowplug::cpu
