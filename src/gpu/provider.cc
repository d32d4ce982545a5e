#include "gpu/provider.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <sstream>

#include "core/log.h"
#include "gpu/codegen/kernels.h"
#include "gpu/engine.h"
#include "gpu/selection.h"
#include "gpu/tensor_pool.h"

namespace glowplug::gpu {
namespace {

std::optional<Card> open_card(const Settings& settings) {
  if (!settings.build_only) return Card(settings.device_id, settings.memory_limit);
  if (settings.arch.empty()) fail(ErrorKind::kInvalidArgument, "gpu_build_only needs gpu_arch, such as sm_86");
  return {};
}

DeviceSpec spec_for(const Settings& settings, const std::optional<Card>& card) {
  if (!card) return spec_of(settings.arch);
  const DeviceSpec& own = card->info().spec;
  if (own.arch < kOldestArch) {
    fail(ErrorKind::kDevice, "{} is sm_{}; Glowplug needs sm_{} or later", card->info().name, own.arch, kOldestArch);
  }
  if (settings.arch.empty()) return own;
  const DeviceSpec asked = spec_of(settings.arch);
  if (asked.arch > own.arch || (asked.has_wgmma() && !own.has_wgmma())) {
    fail(ErrorKind::kInvalidArgument, "gpu_arch is {}, which {} (sm_{}) cannot run", settings.arch, card->info().name,
         own.arch);
  }
  return {asked.arch, own.sm_count, std::min(asked.shared_bytes, own.shared_bytes)};
}

CompileTarget target_for(const DeviceSpec& spec, const std::optional<Card>& card) {
  if (!card) return {.arch = spec.arch};
  return {spec.arch, spec.arch != card->info().spec.arch, driver().version};
}

// Adds the guards that the region's kernel needs, and says whether its offsets need 64 bits.
bool guard_region(const ir::Schedule& schedule, const ir::Region& region, Assumptions& assumptions) {
  if (region.anchor != nullptr && region.anchor->is<ir::Attention>()) {
    for (int i = 0; i < 3; ++i) assumptions.pin(region.operands[i].shape.back());
  }
  // Half the range leaves room for tiles and windows that stick out.
  const auto is_large = [&](const Dim& size) { return !assumptions.less(size, int64_t{1} << 30); };
  const auto is_large_buffer = [&](int buffer) { return is_large(schedule.buffers[buffer].size); };
  return is_large(element_count(region.domain)) || std::ranges::any_of(region.buffers_read(), is_large_buffer) ||
         std::ranges::any_of(region.buffers_written(), is_large_buffer);
}

// Where each kernel fills the card, running several at once gains nothing, and keeps more buffers alive.
bool is_bound_by_latency(const ir::Schedule& schedule, const Assumptions& assumptions) {
  constexpr int64_t kLargeBuffer = int64_t{8} << 20;
  return std::ranges::none_of(schedule.buffers, [&](const ir::Buffer& buffer) {
    return buffer.role == ir::Buffer::Role::kTemporary && assumptions.example(buffer.size) > kLargeBuffer;
  });
}

bool rounds_in_any_order(const ir::Node& node) {
  const auto* scatter = node.as<ir::Scatter>();
  return scatter != nullptr && is_float(node.dtype) &&
         (scatter->combine == ir::Combine::kSum || scatter->combine == ir::Combine::kProduct);
}

bool keeps_weights(ir::Value weights, int64_t rows) {
  return decodes_in_product(element_count(weights->shape).constant(), rows) && !coded_columns(weights, false).empty();
}

class GpuProvider final : public Provider {
 public:
  explicit GpuProvider(const Settings& settings)
      : settings_(settings),
        card_(open_card(settings)),
        spec_(spec_for(settings, card_)),
        loader_(card(), target_for(spec_, card_), settings.cache, settings.bundle, settings.use_nvrtc) {
    // Kernels depend on the number of SMs, so where no others can be built, this card stands in for the bundle's.
    if (!builds_kernels()) std::istringstream(loader_.bundle().find(loader_.target_key()).value()) >> spec_.sm_count;
    loader_.bundle().record(loader_.target_key(), std::to_string(spec_.sm_count));
  }

  std::string device_name() const override { return card_ ? card_->info().name : settings_.arch; }
  Memory memory() const override { return Memory::kDevice; }

  std::optional<std::string> refusal(const ir::Node& node) const override {
    if (settings_.deterministic && rounds_in_any_order(node)) return "on the GPU, its result is not deterministic";
    std::vector<ir::Value> values = node.operands;
    values.push_back(&node);
    const bool unpacks = node.is_view() || node.is<ir::Input, ir::Map, ir::Gather, ir::Concat>();
    for (const ir::Value value : values) {
      const bool has_kernel = !cuda_type(value->dtype).empty() && (unpacks || bits_of(value->dtype) >= 8);
      if (!has_kernel && !node.is_constant) {
        return fmt::format("the GPU has no {} kernel for {}", ir::name_of(node.primitive), name_of(value->dtype));
      }
    }
    return {};
  }

  ir::ScheduleRules rules() const override {
    std::optional<DType> narrow_to;
    if (settings_.precision == Precision::kFp16) narrow_to = DType::kFloat16;
    if (settings_.precision == Precision::kBf16) narrow_to = DType::kBfloat16;
    return {.narrow_to = narrow_to,
            .fold_norms = true,
            .keeps_weights = keeps_weights,
            .multiplies_float8 = spec_.has_float8(),
            .multiplies_bytes = [](ir::Value) { return true; },
            .channel_multiple = 4,
            .weights_along_sum = true,
            .kernel_cost = int64_t{8} << 20};
  }

  std::unique_ptr<Engine> compile(ir::Schedule schedule, Assumptions& assumptions) override {
    const std::vector<Round> rounds = split_into_rounds(schedule, assumptions, spec_);
    Program program{.schedule = std::make_shared<const ir::Schedule>(std::move(schedule)),
                    .overlap = spec_.has_clusters() && !settings_.serial,
                    .serial = settings_.serial};
    log(LogLevel::kVerbose, to_string(*program.schedule));
    if (!settings_.serial && is_bound_by_latency(*program.schedule, assumptions)) {
      program.branches = Branches::of(*program.schedule);
    }
    std::vector<bool> wide_offsets;
    for (const ir::Region& region : program.schedule->regions) {
      wide_offsets.push_back(guard_region(*program.schedule, region, assumptions));
    }
    const auto write = [this, whole = program.schedule, assumptions, wide_offsets, rounds](size_t i, int most) {
      return candidates_for(
          {*whole, whole->regions[i], spec_, assumptions, wide_offsets[i], rounds[i], settings_.precision}, most);
    };
    const std::span<const int64_t> symbols = assumptions.examples();
    Selection selection(write, loader_, {symbols.begin(), symbols.end()});
    const bool may_tune = settings_.tune.value_or(true) && card_ && builds_kernels();
    selection.choose(program, may_tune);
    if (may_tune && settings_.tune && !selection.is_tuned()) selection.tune(program, {});
    selection.record(program);
    // Timing takes memory, and a session that fits its limit must go on fitting.
    const bool tunes_later = may_tune && !settings_.tune && !selection.is_tuned() && settings_.memory_limit == 0 &&
                             !loader_.bundle().is_recording();
    return make_engine(card(), std::move(program), tunes_later ? std::optional(std::move(selection)) : std::nullopt);
  }

  Tensor allocate(DType dtype, Extents extents) override {
    const Owned<char*> data = pool_->allocate(card_.value(), bytes_of(dtype, element_count(extents)));
    return {dtype, std::move(extents), data.get(), data, Memory::kDevice};
  }

  void copy(const Tensor& source, const Tensor& target, const RowCopy& rows) override {
    const char* from = static_cast<const char*>(source.data()) + rows.source_offset;
    char* to = static_cast<char*>(target.data()) + rows.target_offset;
    if (rows.rows == 0 || rows.row_bytes == 0) return;
    if (rows.rows == 1) return card_.value().copy(to, from, rows.row_bytes);
    const CUDA_MEMCPY2D copy{.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                             .srcDevice = address_of(from),
                             .srcPitch = rows.source_pitch,
                             .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                             .dstDevice = address_of(to),
                             .dstPitch = rows.target_pitch,
                             .WidthInBytes = rows.row_bytes,
                             .Height = rows.rows};
    const Card::Scope scope(card_.value());
    check(driver().cuMemcpy2DAsync(&copy, CU_STREAM_PER_THREAD), "copying");
    check(driver().cuStreamSynchronize(CU_STREAM_PER_THREAD), "copying");
  }

  bool builds_kernels() const override { return !loader_.nvrtc().empty(); }

  void await_application() override {
    if (settings_.application_stream == 0 || !card_) return;
    const Card::Scope scope(*card_);
    check(driver().cuStreamSynchronize(std::bit_cast<CUstream>(settings_.application_stream)),
          "waiting for user_compute_stream");
  }

  void trim() override { pool_->trim(); }
  ProviderCounters counters() const override { return loader_.counters(); }

 private:
  std::vector<Kernel> candidates_for(const Job& job, int most) const {
    if (settings_.tactic_words.empty()) return write_kernels(job, most);
    std::vector<Kernel> kernels = write_kernels(job, std::numeric_limits<int>::max());
    std::ranges::stable_partition(kernels, [&](const Kernel& kernel) {
      return std::ranges::all_of(settings_.tactic_words,
                                 [&](const std::string& word) { return kernel.tactic.contains(word); });
    });
    kernels.resize(std::min<size_t>(kernels.size(), most));
    return kernels;
  }

  const Card* card() const { return card_ ? &*card_ : nullptr; }

  Settings settings_;
  std::optional<Card> card_;
  DeviceSpec spec_;
  Loader loader_;
  std::shared_ptr<TensorPool> pool_ = std::make_shared<TensorPool>();
};

}  // namespace

std::unique_ptr<Provider> make_provider(const Settings& settings) { return std::make_unique<GpuProvider>(settings); }

}  // namespace glowplug::gpu
