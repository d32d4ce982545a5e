#include <algorithm>

#include "gpu/codegen/kernels.h"
#include "gpu/codegen/product_problem.h"
#include "gpu/codegen/product_tactic.h"
#include "gpu/codegen/step_writer.h"

namespace glowplug::gpu {
namespace {

constexpr int kChunkBytes = 16;
constexpr int kStripColumns = 8;

class ProductWriter {
 public:
  explicit ProductWriter(const Job& job)
      : problem_(ProductProblem::of(job)),
        job_{job.schedule, problem_.region, job.device, job.assumptions, job.wide_offsets},
        in_chunk_(kChunkBytes / static_cast<int>(bytes_of(problem_.element))),
        epilogue_(epilogue_of(problem_.region, power_of_two_in(problem_.columns(), kStripColumns))),
        sizes_(measure()) {}

  const ProductSizes& sizes() const { return sizes_; }

  Kernel write(const ProductTactic& tactic) const {
    const Dim tiles =
        problem_.batches() * ceil_div(problem_.rows(), tactic.rows) * ceil_div(problem_.columns(), tactic.columns);
    SourceWriter writer(job_);
    write_problem(writer);
    write_tactic(writer, tactic);
    writer.size_function("tiles", tiles);
    const Kernel launch{.tactic = tactic.describe(sizes_),
                        .blocks = tactic.persistent ? min(tiles, job_.device.sm_count) : tiles * tactic.cluster,
                        .threads = tactic.threads(sizes_),
                        .shared_bytes = tactic.shared_bytes(sizes_),
                        .cluster = tactic.cluster};
    const int blocks_on_sm = tactic.blocks_on_sm(sizes_, job_.device);
    if (sizes_.math == ProductMath::kWgmma) {
      return std::move(writer).finish("product_sm90.cuh", "Sm90Product<K, Params>(p).run()", launch, blocks_on_sm);
    }
    constexpr std::array kMath = {"Scalar", "Tensor", "Split"};
    const std::string call = fmt::format("product_kernel<K, {}Math<K>>(p)", kMath[static_cast<int>(sizes_.math)]);
    return std::move(writer).finish("product.cuh", call, launch, blocks_on_sm);
  }

 private:
  int step_depth() const { return in_chunk_ * (kTileRowBytes / kChunkBytes); }

  ProductMath choose_math() const {
    // In a shorter sum, the error of splitting would stand out against fp32's own.
    constexpr int64_t kShortestSplitSum = 128;
    const DeviceSpec& device = job_.device;
    const Dim depth = problem_.depth();
    if (computed_type(job_.region.anchor->dtype) != DType::kFloat32) return ProductMath::kScalar;
    if (problem_.element == DType::kFloat32) {
      const bool is_long = depth.is_constant() && depth.constant() >= kShortestSplitSum;
      return device.has_async_copies() && is_long ? ProductMath::kSplit : ProductMath::kScalar;
    }
    if (problem_.element != DType::kFloat16 && !(problem_.element == DType::kBfloat16 && device.has_async_copies())) {
      return ProductMath::kScalar;
    }
    const bool streams = problem_.weights && depth != 0 && problem_.a.vector(in_chunk_) > 1;
    return device.has_wgmma() && streams ? ProductMath::kWgmma : ProductMath::kTensor;
  }

  ProductSizes measure() const {
    const FetchRegisters fetched = fetch_registers(job_, problem_.frame, epilogue_);
    const int pieces = kStripColumns / epilogue_.lanes;
    int work = 4;
    for (const ir::Step& step : job_.region.steps) {
      constexpr std::array kCostly = {ir::ElementOp::kGelu, ir::ElementOp::kGeluTanh, ir::ElementOp::kSigmoid,
                                      ir::ElementOp::kTanh};
      work += step.kind == ir::Step::Kind::kApply && std::ranges::count(kCostly, step.op) > 0 ? 12 : 1;
    }
    const DType sum = computed_type(job_.region.anchor->dtype);
    return {.math = choose_math(),
            .batches = job_.example(problem_.batches()),
            .rows = job_.example(problem_.rows()),
            .columns = job_.example(problem_.columns()),
            .steps = job_.example(ceil_div(problem_.depth(), step_depth())),
            .steps_are_fixed = problem_.depth().is_constant(),
            .element_bytes = kChunkBytes / in_chunk_,
            .sum_bytes = static_cast<int>(bytes_of(sum)),
            .sums_are_fp32 = sum == DType::kFloat32,
            .copies_in_chunk = in_chunk_ / problem_.a.vector(in_chunk_),
            .epilogue_work = work,
            .row_registers = fetched.by_row * pieces,
            .column_registers = fetched.by_column * pieces};
  }

  void write_problem(SourceWriter& writer) const {
    writer.line("using Element = {};", cuda_type(problem_.element));
    writer.size_function("rows", problem_.rows());
    writer.size_function("columns", problem_.columns());
    writer.size_function("depth", problem_.depth());
    writer.flag("kBatched", problem_.batches() != 1);
    writer.flag("kWholeSteps", is_multiple(problem_.depth(), step_depth()));
    writer.flag("kPacked", problem_.weights.has_value());
    problem_.a.write(writer, "A", problem_.a.vector(in_chunk_));
    if (problem_.weights) {
      writer.line("using B = A;\nDEVICE static const char* weights(const Params& p) {{ return {}; }}",
                  writer.pointer(*problem_.weights, "char"));
    } else {
      problem_.b->write(writer, "B", problem_.b->vector(in_chunk_));
    }
    write_steps(writer, "Epilogue", problem_.frame, epilogue_);
  }

  void write_tactic(SourceWriter& writer, const ProductTactic& tactic) const {
    writer.constant("kRows", tactic.rows);
    writer.constant("kColumns", tactic.columns);
    writer.constant("kWarpsDown", tactic.warps_down);
    writer.constant("kWarpsAcross", tactic.warps_across);
    writer.constant("kTeams", tactic.teams);
    writer.constant("kSlices", tactic.slices);
    writer.constant("kCluster", tactic.cluster);
    writer.constant("kStages", tactic.stages);
    writer.constant("kExchangeBytes", tactic.exchange_bytes(sizes_));
    writer.flag("kPersistent", tactic.persistent);
    writer.flag("kWholeColumns", is_multiple(problem_.columns(), tactic.columns));

    // A block that has an SM to itself moves registers from its loaders to the warps that hold the sums.
    constexpr int kLoaderRegisters = 72;
    constexpr int kTeamRegisters = 216;
    const bool moves_registers = tactic.persistent && tactic.sum_registers(sizes_) > 64;
    writer.constant("kLoaderRegisters", kLoaderRegisters);
    writer.constant("kTeamRegisters", moves_registers ? kTeamRegisters : 0);
    const int budget = moves_registers
                           ? kTeamRegisters
                           : std::min(255, 65536 / (tactic.threads(sizes_) * tactic.blocks_on_sm(sizes_, job_.device)));
    write_fetch_distances(writer, tactic,
                          budget - tactic.sum_registers(sizes_) - (sizes_.math == ProductMath::kWgmma ? 36 : 80));
  }

  // The epilogue's loads start as far ahead as the spare registers allow; those that differ by row matter more.
  void write_fetch_distances(SourceWriter& writer, const ProductTactic& tactic, int spare) const {
    constexpr int kAll = 8;
    const int rows_in_group = tactic.parts() > 1 ? 1 : tactic.rows / tactic.warps_down / 8;
    const int groups =
        std::max(1, tactic.rows * tactic.columns / (tactic.warps() * 256 * tactic.parts() * rows_in_group));
    const int by_row = sizes_.row_registers * rows_in_group;
    const int ahead = by_row == 0 ? kAll : std::clamp((spare - sizes_.column_registers) / by_row, 0, kAll);
    spare -= std::min(ahead, groups) * by_row;
    writer.constant("kGroupsAhead", ahead);
    writer.constant("kColumnsAhead",
                    sizes_.column_registers == 0 ? kAll : std::clamp(spare / sizes_.column_registers, 0, 4));
  }

  ProductProblem problem_;
  Job job_;
  int in_chunk_;
  StepRange epilogue_;
  ProductSizes sizes_;
};

}  // namespace

std::vector<Kernel> write_product_kernels(const Job& job, int most) {
  const ProductWriter writer(job);
  std::vector<Kernel> kernels;
  for (const ProductTactic& tactic : rank_tactics(writer.sizes(), job.device)) {
    if (std::ssize(kernels) < most) kernels.push_back(writer.write(tactic));
  }
  return kernels;
}

}  // namespace glowplug::gpu
