#include <algorithm>

#include "gpu/codegen/kernels.h"
#include "gpu/codegen/product_problem.h"
#include "gpu/codegen/product_tactic.h"
#include "gpu/codegen/step_writer.h"

namespace glowplug::gpu {
namespace {

constexpr int kStripColumns = 8;
using Kind = ir::Step::Kind;

bool is_cores_float8(DType dtype) { return dtype == DType::kFloat8E4M3FN || dtype == DType::kFloat8E5M2; }

class ProductWriter {
 public:
  explicit ProductWriter(const Job& job)
      : problem_(ProductProblem::of(job)),
        job_{job.schedule, problem_.region, job.device, job.assumptions, job.wide_offsets, job.round, job.precision},
        in_chunk_(kChunkBytes / static_cast<int>(bytes_of(problem_.element))),
        coding_(choose_coding()),
        epilogue_(epilogue_of(problem_.region, power_of_two_in(problem_.columns(), kStripColumns))),
        sizes_(measure()) {
    if (const ir::Step* moments = find_step(Kind::kStoreMoments)) epilogue_.result = moments->arguments[0];
  }

  const ProductSizes& sizes() const { return sizes_; }

  Kernel write(const ProductTactic& tactic) const {
    const Dim bands = ceil_div(problem_.rows(), int64_t{tactic.rows} * tactic.peers_down) * tactic.peers_down;
    const Dim tiles = problem_.batches() * bands * ceil_div(problem_.columns(), tactic.columns);
    SourceWriter writer(job_);
    write_problem(writer, tactic);
    write_norms(writer);
    write_tactic(writer, tactic);
    write_registers(writer, tactic);
    writer.size_function("tiles", tiles);
    const int resident = job_.device.sm_count / tactic.peers() * tactic.peers();
    Kernel launch{.tactic = tactic.describe() + (coding_ ? fmt::format(", {}-bit weights", coding_->bits) : ""),
                  .blocks = tactic.persistent ? min(tiles, resident) : tiles * tactic.cluster,
                  .threads = tactic.threads(sizes_),
                  .shared_bytes = tactic.shared_bytes(sizes_),
                  .cluster = tactic.cluster * tactic.peers()};
    if (tactic.feed == ProductFeed::kMapped) {
      writer.line("DEVICE static const TensorMap* map(const Params& p) {{ return &p.map; }}");
      MappedMatrix& matrix = launch.mapped.emplace(problem_.a.as_matrix().value());
      for (Dim* size : {&matrix.offset, &matrix.pitch, &matrix.columns})
        *size = floor_div(*size * sizes_.element_bytes, 2);
      matrix.box_rows = tactic.rows / tactic.peers_across;
    }
    const auto finish = [&](std::string_view skeleton, std::string_view call) {
      return std::move(writer).finish(skeleton, call, launch, tactic.blocks_on_sm(sizes_, job_.device));
    };
    if (tactic.has_loader_warps()) return finish("product_sm90.cuh", "Sm90Product<K, Params>(p).run()");
    constexpr std::array kMath = {"Scalar", "Tensor", "Split"};
    const char* math = kMath[static_cast<int>(sizes_.math)];
    if (tactic.is_direct())
      return finish("product_direct.cuh", fmt::format("DirectProduct<K, {}Math<K>, Params>(p).run()", math));
    return finish("product.cuh", fmt::format("product_kernel<K, {}Math<K>>(p)", math));
  }

 private:
  int step_depth() const { return in_chunk_ * (kTileRowBytes / kChunkBytes); }

  const ir::Step* find_step(Kind kind) const {
    const auto found = std::ranges::find(job_.region.steps, kind, &ir::Step::kind);
    return found == job_.region.steps.end() ? nullptr : &*found;
  }
  // Whether the weights are packed and A can be read a word or more at a time.
  bool streams() const {
    return problem_.weights && problem_.depth() != 0 && problem_.a.vector(in_chunk_) * 4 >= in_chunk_;
  }

  bool can_map() const {
    // A tensor map's coordinates have 32 bits.
    return !job_.wide_offsets && problem_.a.vector(in_chunk_) == in_chunk_ && problem_.a.as_matrix() &&
           job_.buffer(problem_.a.by_row).role != ir::Buffer::Role::kConstant;
  }

  ProductMath choose_math() const {
    // In a shorter sum, the error of splitting would stand out against fp32's own.
    constexpr int64_t kShortestSplitSum = 128;
    const DeviceSpec& device = job_.device;
    const Dim depth = problem_.depth();
    const DType sum = computed_type(job_.region.anchor->dtype);
    if (problem_.element == DType::kInt8 && sum == DType::kInt32) return ProductMath::kTensor;
    if (sum != DType::kFloat32) return ProductMath::kScalar;
    if (problem_.element == DType::kFloat16) return ProductMath::kTensor;
    if (is_cores_float8(problem_.element)) return device.has_float8() ? ProductMath::kTensor : ProductMath::kScalar;
    if (!device.has_async_copies()) return ProductMath::kScalar;
    if (problem_.element == DType::kBfloat16) return ProductMath::kTensor;
    if (problem_.element != DType::kFloat32) return ProductMath::kScalar;
    if (job_.allows_tf32()) return ProductMath::kTensor;
    return depth.is_constant() && depth.constant() >= kShortestSplitSum ? ProductMath::kSplit : ProductMath::kScalar;
  }

  std::optional<WeightCoding> choose_coding() const {
    if (!problem_.weights || !job_.region.anchor->is<ir::Product>() || choose_math() == ProductMath::kScalar) return {};
    const WeightRecipe& weights = *problem_.weights;
    const MatrixView view{weights.depth[0].size, weights.columns[0].size, weights.depth[0].stride,
                          weights.columns[0].stride};
    if (weights.offset != 0 || problem_.batches() != 1) return {};
    if (!decodes_in_product(view.depth * view.columns, job_.example(problem_.rows()))) return {};
    return WeightCoding::of(coded_columns(weights.constant, view), view.depth, problem_.element);
  }

  ProductSizes measure() const {
    const FetchRegisters fetched = fetch_registers(job_, problem_.frame, epilogue_);
    const int pieces = kStripColumns / epilogue_.lanes;
    int work = 4;
    for (const ir::Step& step : job_.region.steps) {
      constexpr std::array kCostly = {ir::ElementOp::kGelu, ir::ElementOp::kGeluTanh, ir::ElementOp::kSigmoid,
                                      ir::ElementOp::kTanh};
      work += step.kind == ir::Step::Kind::kApply && std::ranges::contains(kCostly, step.op) ? 12 : 1;
    }
    const DType sum = computed_type(job_.region.anchor->dtype);
    const ProductMath math = choose_math();
    const ir::Step* norm = find_step(Kind::kInverseDeviation);
    const int64_t moments = norm != nullptr ? norm->node->shape.back().constant() / ir::kMomentSpan * 2 : 0;
    return {.math = math,
            .can_wgmma = math != ProductMath::kScalar && job_.device.has_wgmma() && streams() && !coding_,
            .batches = job_.example(problem_.batches()),
            .rows = job_.example(problem_.rows()),
            .columns = job_.example(problem_.columns()),
            .steps = job_.example(ceil_div(problem_.depth(), step_depth())),
            .steps_are_fixed = problem_.depth().is_constant(),
            .can_map = can_map(),
            .can_feed_directly = math != ProductMath::kScalar && streams(),
            .slides = !problem_.a.bounds.empty(),
            .element_bytes = kChunkBytes / in_chunk_,
            .column_bytes = coding_ ? coding_->column_bytes() : kTileRowBytes,
            .has_coarse_sums = is_cores_float8(problem_.element),
            .sum_bytes = static_cast<int>(bytes_of(sum)),
            .copies_in_chunk = in_chunk_ / problem_.a.vector(in_chunk_),
            .epilogue_work = work,
            .row_registers = fetched.by_row * pieces,
            .column_registers = fetched.by_column * pieces,
            .moment_registers = static_cast<int>(moments + 3) / 4};
  }

  void write_problem(SourceWriter& writer, const ProductTactic& tactic) const {
    writer.line("using Element = {};", cuda_type(problem_.element));
    writer.size_function("rows", problem_.rows());
    writer.size_function("columns", problem_.columns());
    writer.size_function("depth", problem_.depth());
    writer.flag("kBatched", problem_.batches() != 1);
    writer.flag("kWholeSteps", is_multiple(problem_.depth(), step_depth()));
    writer.flag("kPacked", problem_.weights.has_value());
    problem_.a.write(writer, "A", problem_.a.vector(in_chunk_));
    if (std::optional<WeightRecipe> weights = problem_.weights) {
      weights->rounds_to_tf32 = problem_.element == DType::kFloat32 && sizes_.math == ProductMath::kTensor;
      weights->coding = coding_;
      if (tactic.is_direct()) weights->form = WeightRecipe::Form::kDirectTiles;
      if (tactic.weight_terms(sizes_) == 2) weights->form = WeightRecipe::Form::kSplitTiles;
      writer.line("using B = A;\nDEVICE static const char* weights(const Params& p) {{ return {}; }}",
                  writer.pointer(*weights, "char"));
    } else {
      problem_.b->write(writer, "B", problem_.b->vector(in_chunk_));
    }
    write_coding(writer);
    write_steps(writer, "Epilogue", problem_.frame, epilogue_);
  }

  // See kernels/product_codes.cuh.
  void write_coding(SourceWriter& writer) const {
    writer.constant("kColumnBytes", sizes_.column_bytes);
    writer.flag("kCoded", coding_.has_value());
    if (!coding_) return;
    writer.line("struct Codes {{");
    writer.constant("kBits", coding_->bits);
    writer.constant("kSpan", coding_->span);
    writer.flag("kInHalves", coding_->in_halves);
    writer.flag("kHasOffsets", !coding_->offset);
    writer.line("DEVICE static float offset() {{ return {}; }}\n}};",
                float_literal(DType::kFloat32, coding_->offset.value_or(0)));
  }

  // See kernels/row_moments.cuh.
  void write_norms(SourceWriter& writer) const {
    const auto write_address = [&](const ir::Step& step) {
      writer.line("DEVICE static float* moments(const Params& p, At at) {{ return {} + {}; }}",
                  writer.pointer(step.access), problem_.frame.offset(writer, step.access));
    };
    const ir::Step* stored = find_step(Kind::kStoreMoments);
    writer.flag("kStoresMoments", stored != nullptr);
    if (stored != nullptr) write_address(*stored);

    const ir::Step* loaded = find_step(Kind::kInverseDeviation);
    writer.line("struct Norm {{");
    writer.constant("kWidth", loaded != nullptr ? static_cast<int>(loaded->node->shape.back().constant()) : 0);
    if (loaded != nullptr) {
      const ir::Normalize& how = *loaded->node->as<ir::Normalize>();
      writer.flag("kCentred", how.centred);
      writer.line("DEVICE static float epsilon() {{ return {}; }}", float_literal(DType::kFloat32, how.epsilon));
      write_address(*loaded);
    }
    writer.line("}};");
  }

  void write_tactic(SourceWriter& writer, const ProductTactic& tactic) const {
    writer.constant("kRows", tactic.rows);
    writer.constant("kColumns", tactic.columns);
    writer.constant("kWarpsDown", tactic.warps_down);
    writer.constant("kWarpsAcross", tactic.warps_across);
    writer.constant("kTeams", tactic.teams);
    writer.constant("kSlices", tactic.slices);
    writer.constant("kCluster", tactic.cluster);
    writer.constant("kWeightTerms", tactic.weight_terms(sizes_));
    writer.constant("kStages", tactic.stages);
    writer.constant("kExchangeBytes", tactic.exchange_bytes(sizes_));
    writer.flag("kPersistent", tactic.persistent);
    writer.flag("kWholeColumns", is_multiple(problem_.columns(), tactic.columns));
    writer.constant("kPeersDown", tactic.peers_down);
    writer.constant("kPeersAcross", tactic.peers_across);
    writer.flag("kDirect", tactic.is_direct());
    writer.flag("kMapped", tactic.feed == ProductFeed::kMapped);
    if (tactic.is_direct()) {
      const int64_t unused = sizes_.steps * step_depth() - problem_.depth().constant();
      writer.constant("kStepsOfPart", static_cast<int>(sizes_.steps) / tactic.parts());
      writer.flag("kLastRunIsEmpty", tactic.parts() == 1 && unused >= step_depth() / 2);
      writer.flag("kWgmma", tactic.math == ProductMath::kWgmma);
      writer.flag("kBulkCopies", job_.device.has_clusters());
    }
  }

  // The epilogue's loads start as far ahead as the spare registers allow; those that differ by row matter most.
  void write_registers(SourceWriter& writer, const ProductTactic& tactic) const {
    constexpr int kAll = 8;
    const bool mapped = tactic.feed == ProductFeed::kMapped;
    const int of_team = tactic.moves_registers(sizes_) ? (mapped ? 232 : 216) : 0;
    writer.constant("kLoaderRegisters", mapped ? 40 : 72);
    writer.constant("kTeamRegisters", of_team);
    const int threads_on_sm = (tactic.threads(sizes_) + 127) / 128 * 128 * tactic.blocks_on_sm(sizes_, job_.device);
    int spare = (of_team > 0 ? of_team : std::min(255, 65536 / threads_on_sm)) - tactic.registers(sizes_);

    const int rows_in_group = tactic.parts() > 1 ? 1 : tactic.rows / tactic.warps_down / 8;
    const int strips_at_once = tactic.warps() * tactic.parts() * rows_in_group;
    const int groups = (tactic.rows * tactic.columns / (8 * kColumnGroup) + strips_at_once - 1) / strips_at_once;
    // A direct kernel cannot stop for its moments: its activations are in the same queue.
    const int moments = sizes_.moment_registers * (tactic.parts() > 1 ? groups : rows_in_group);
    const bool holds_moments = !tactic.has_loader_warps();
    writer.flag("kHoldsPartialMoments", holds_moments);
    spare -= holds_moments ? moments : 0;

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
  std::optional<WeightCoding> coding_;
  StepRange epilogue_;
  ProductSizes sizes_;
};

}  // namespace

std::vector<Kernel> write_product_kernels(const Job& job, int most) {
  const ProductWriter writer(job);
  std::vector<Kernel> kernels;
  for (const ProductTactic& tactic : rank_tactics(writer.sizes(), job.device)) {
    if (std::ssize(kernels) >= most) break;
    kernels.push_back(writer.write(tactic));
  }
  return kernels;
}

}  // namespace glowplug::gpu
