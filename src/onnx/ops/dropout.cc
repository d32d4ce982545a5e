#include <algorithm>
#include <mutex>
#include <random>

#include "onnx/expansion.h"
#include "onnx/host_call.h"
#include "onnx/lowering.h"
#include "onnx/ops/families.h"

namespace glowplug::importer {
namespace {

constexpr double kDefaultRatio = 0.5;

// Draws as ONNX's reference evaluator does, so that one seed gives both the same first mask.
class MaskSource {
 public:
  explicit MaskSource(const Node& node) : twister_(node.get<int64_t>("seed", std::random_device()())) {}

  // Gives the mask, and the factor for what it keeps.
  void draw(HostCall& call) {
    const bool trains = call.integer(call.inputs[2].datum) != 0;
    require(!call.node.has_input(1) || call.tensor(1).size() == 1, "the ratio must be one number");
    const double ratio = !trains                  ? 0
                         : call.node.has_input(1) ? call.to_host(call.tensor(1)).float_at(0)
                                                  : kDefaultRatio;
    require(ratio >= 0 && ratio < 1, "the ratio is {}, expected 0 or more and less than 1", ratio);
    const Tensor mask(DType::kBool, call.tensor(0).extents());
    const std::scoped_lock lock(mutex_);
    std::ranges::generate(mask.as<bool>(), [&] { return ratio == 0 || uniform() >= ratio; });
    const Tensor factor(DType::kFloat64, {});
    factor.set_float(0, 1 / (1 - ratio));
    call.outputs = {{mask, call.inputs[0].shape}, {factor}};
  }

 private:
  double uniform() {
    const auto high = static_cast<double>(twister_() >> 5);
    return (high * 0x1p26 + static_cast<double>(twister_() >> 6)) * 0x1p-53;
  }

  std::mutex mutex_;
  std::mt19937 twister_;
};

void keep_all(Lowering& c) {
  require(!c.node.has_input(2) || c.pinned(2) == Extents{0},
          "training_mode is an initializer, and cannot be turned on");
  c.set(c.input(0));
  c.set(1, c.scalar(c.node.opset < 10 ? c.input(0).dtype() : DType::kBool, 1).broadcast(c.input(0).shape()));
}

void apply_mask(Lowering& c) {
  const Expr x = c.input(0).widened();
  c.set((x * c.input(1).cast(x.dtype()) * c.input(2).cast(x.dtype())).cast(c.input(0).dtype()));
  c.set(1, c.input(1));
}

void dropout(Expansion& e) {
  static const Operator kKeepAll{keep_all};
  static const Operator kApplyMask{apply_mask};
  const std::optional<Tensor> mode = e.node.has_input(2) ? e.stored(e.node.inputs[2]) : std::nullopt;
  if (!e.node.has_input(2) || (mode && mode->size() == 1 && mode->integer_at(0) == 0))
    return e.add(kKeepAll, e.node.inputs, e.node.outputs);
  const ValueIds drawn = e.new_values(2);
  const auto source = std::make_shared<MaskSource>(e.node);
  e.add(e.own({.run = [source](HostCall& call) { source->draw(call); }}), e.node.inputs, drawn);
  e.add(kApplyMask, e.inputs(1, drawn), e.node.outputs);
}

}  // namespace

void add_dropout(Registry& registry) { registry.add_expanded("Dropout", dropout); }

}  // namespace glowplug::importer
