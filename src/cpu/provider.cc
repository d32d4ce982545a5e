#include "cpu/provider.h"

#include <cstring>

#include "core/error.h"
#include "core/host.h"
#include "cpu/engine.h"
#include "cpu/kernels/convolution.h"
#include "cpu/loops/elements.h"
#include "cpu/loops/panel.h"
#include "cpu/loops/targets.h"
#include "cpu/tensor_pool.h"

namespace glowplug::cpu {
namespace {

// The loops for bytes need packed weights, and channels that fill whole lanes.
bool has_dense_weights(ir::Value node) {
  if (!node->is<ir::Product, ir::Convolution>() || !ir::without_broadcast(node->operands[1])->is_constant) return false;
  return node->is<ir::Product>() || node->operands[1]->shape[1].exact_div(4).has_value();
}

class CpuProvider final : public Provider {
 public:
  explicit CpuProvider(const Settings& settings)
      : resources_{.pool = ThreadPool(settings.threads > 0 ? settings.threads : usable_cores()),
                   .always_bands = settings.always_bands},
        rounds_(settings.precision == Precision::kBf16 && computes_in(Precision::kBf16)) {}

  std::string device_name() const override { return processor_name(); }
  Memory memory() const override { return Memory::kHost; }
  std::optional<std::string> refusal(const ir::Node& /*node*/) const override { return std::nullopt; }
  ir::ScheduleRules rules() const override {
    return {.rounds_products = rounds_,
            .multiplies_bytes = has_dense_weights,
            .sums_bytes_as_floats = true,
            .slides_on_planes = slides_on_planes,
            .copies_below_channels = kLeastUncopiedChannels,
            .reads_outputs = true};
  }

  std::unique_ptr<Engine> compile(ir::Schedule schedule, Assumptions& assumptions) override {
    return make_engine(std::move(schedule), assumptions.examples(), resources_);
  }

  Tensor allocate(DType dtype, Extents extents) override { return tensors_->allocate(dtype, std::move(extents)); }

  void copy(const Tensor& source, const Tensor& target, const RowCopy& rows) override {
    if (rows.row_bytes == 0) return;
    for (size_t row = 0; row < rows.rows; ++row) {
      const std::byte* from =
          static_cast<const std::byte*>(source.data()) + rows.source_offset + row * rows.source_pitch;
      std::byte* to = static_cast<std::byte*>(target.data()) + rows.target_offset + row * rows.target_pitch;
      if (source.dtype() == DType::kString) {
        std::copy_n(reinterpret_cast<const std::string*>(from), rows.row_bytes / sizeof(std::string),
                    reinterpret_cast<std::string*>(to));
      } else {
        std::memcpy(to, from, rows.row_bytes);
      }
    }
  }

  void trim() override { resources_.workspaces.trim(); }

 private:
  Resources resources_;
  bool rounds_;
  std::shared_ptr<TensorPool> tensors_ = std::make_shared<TensorPool>();
};

}  // namespace

std::unique_ptr<Provider> make_provider(const Settings& settings) {
  if (settings.threads < 0) fail(ErrorKind::kInvalidArgument, "threads: expected 0 or more, got {}", settings.threads);
  detect_targets();
  return std::make_unique<CpuProvider>(settings);
}

bool computes_in(Precision precision) {
  return precision == Precision::kFp32 || (precision == Precision::kBf16 && bf16_panel_loop());
}

Report report() { return {processor_name(), vector_target_name(), usable_cores()}; }

}  // namespace glowplug::cpu
