#include <algorithm>
#include <array>
#include <cmath>

#include "core/error.h"
#include "gpu/codegen/kernels.h"
#include "gpu/codegen/step_writer.h"

namespace glowplug::gpu {
namespace {

struct AttentionTactic {
  int warps_along_queries;
  int warps_along_keys;
  int keys_of_warp;
  int stages;
  bool wgmma = false;

  int queries() const { return warps_along_queries * 16; }
  int keys() const { return warps_along_keys * keys_of_warp; }
  int warps() const { return warps_along_queries * warps_along_keys; }
};

constexpr auto kTactics = std::to_array<AttentionTactic>(
    {{1, 4, 32, 1},        {1, 8, 16, 1},       {1, 8, 32, 1},       {2, 4, 32, 1},        {2, 4, 64, 1},
     {2, 2, 64, 2},        {4, 2, 32, 2},       {5, 2, 64, 2},       {4, 1, 64, 2},        {8, 1, 64, 2},
     {4, 1, 32, 2},        {1, 1, 16, 1},       {4, 1, 64, 2, true}, {4, 1, 128, 1, true}, {4, 2, 64, 2, true},
     {4, 2, 128, 2, true}, {4, 4, 64, 2, true}, {4, 4, 32, 1, true}, {8, 1, 64, 2, true},  {8, 1, 128, 1, true},
     {8, 1, 128, 2, true}});

// One of the ways of kernels/attention_math.cuh.
struct AttentionMath {
  std::string_view type;
  std::string_view name;
  double cycles;  // of a warp, for each key and column
};

class AttentionWriter {
 public:
  explicit AttentionWriter(const Job& job)
      : job_(job),
        operands_(job.region.operands),
        element_(job.buffer(operands_[0].access).dtype),
        element_bytes_(static_cast<int>(bytes_of(element_))),
        key_width_(static_cast<int>(job.example(operands_[0].shape[3]))),
        value_width_(static_cast<int>(job.example(operands_[2].shape[3]))),
        frame_{job.region.domain, {0, 1}, {2}, {3}} {
    frame_.domain[3] = value_width_;
  }

  int shared_bytes(const AttentionTactic& tactic) const {
    const auto padded = [](int width) { return (width + 15) / 16 * 16; };
    const int padding = tactic.wgmma ? 0 : 16;
    const int key_row = padded(key_width_) * element_bytes_ + padding;
    const int value_row = padded(value_width_) * element_bytes_ + padding;
    const int results =
        tactic.warps() * 16 * (padded(value_width_) + 8) * static_cast<int>(bytes_of(computed_type(element_)));
    return std::max(results, tactic.queries() * key_row + tactic.stages * tactic.keys() * (key_row + value_row));
  }

  bool can_run(const AttentionTactic& tactic) const {
    constexpr int kPanel = 64;
    const bool suits_wgmma =
        multiplies_pairs() && job_.device.has_wgmma() && key_width_ % kPanel == 0 && value_width_ % kPanel == 0;
    return (suits_wgmma || !tactic.wgmma) && shared_bytes(tactic) <= job_.device.shared_bytes;
  }

  // By shared memory, and by the registers that hold scores and sums.
  int blocks_on_sm(const AttentionTactic& tactic) const {
    const int biases = job_.region.anchor->as<ir::Attention>()->has_bias ? tactic.keys_of_warp / 2 : 0;
    const int registers = 40 + biases + tactic.keys_of_warp * 3 / 4 + value_width_ / 2 +
                          (tactic.wgmma ? 0 : key_width_ * element_bytes_ / 8);
    const int by_registers = 65536 / (registers * 32 * tactic.warps());
    return std::max(1, std::min(by_registers, job_.device.shared_bytes / shared_bytes(tactic)));
  }

  double estimate_cycles(const AttentionTactic& tactic) const {
    constexpr double kLoadLatency = 900;
    constexpr double kLoadBytesPerCycle = 48;
    const auto blocks = static_cast<double>(job_.example(block_count(tactic)));
    const auto turns = static_cast<double>(job_.example(ceil_div(operands_[1].shape[2], tactic.keys())));
    const double on_busiest_sm = std::max(1.0, std::ceil(blocks / job_.device.sm_count));
    const double together = std::min<double>(blocks_on_sm(tactic), on_busiest_sm);
    const double width = key_width_ + value_width_;
    const double of_warp = 150 + tactic.keys_of_warp * (6 + width * math_of(tactic).cycles);
    // One warp on a scheduler leaves it idle half the time.
    const double math = of_warp * std::max(1.8 / together, tactic.warps() / 4.0);
    const double load = tactic.keys() * width * element_bytes_ / kLoadBytesPerCycle;
    const double turn = tactic.stages > 1 || together > 1 ? std::max(math, load) : math + load;
    const double merge = 100 + 80 * tactic.warps_along_keys + 2.0 * tactic.warps() * value_width_ / 4;
    return on_busiest_sm * (turns * turn + merge) +
           (tactic.stages > 1 ? 1 : turns) * on_busiest_sm / together * kLoadLatency;
  }

  Kernel write(const AttentionTactic& tactic) const {
    const ir::Attention& attention = *job_.region.anchor->as<ir::Attention>();
    SourceWriter writer(job_);
    writer.line("using Element = {};", cuda_type(element_));
    writer.constant("kWarpsAlongQueries", tactic.warps_along_queries);
    writer.constant("kWarpsAlongKeys", tactic.warps_along_keys);
    writer.constant("kKeysOfWarp", tactic.keys_of_warp);
    writer.constant("kStages", tactic.stages);
    writer.flag("kWgmma", tactic.wgmma);
    writer.flag("kScaleIsPositive", attention.scale > 0);
    writer.flag("kSplits", !job_.allows_tf32());
    writer.flag("kBiased", attention.has_bias);
    writer.flag("kCausal", attention.causal_offset.has_value());
    writer.flag("kZeroNanWeights", attention.zero_nan_weights);
    writer.size_function("rows", frame_.domain[2]);
    writer.size_function("keys", operands_[1].shape[2]);
    writer.size_function("causal_offset", attention.causal_offset.value_or(0), "i64");
    writer.line("DEVICE static auto scale() {{ return {}; }}", float_literal(element_, attention.scale));
    writer.line("DEVICE static bool replaces_score(Computed<Element> bias) {{ return {}; }}",
                attention.fill ? "bias == " + float_literal(element_, *attention.fill) : "false");
    write_operand(writer, "Q", operands_[0], key_width_);
    write_operand(writer, "Key", operands_[1], key_width_);
    write_operand(writer, "V", operands_[2], value_width_);
    if (attention.has_bias) {
      const ir::Operand& bias = operands_[3];
      writer.line("DEVICE static auto bias(const Params& p, At at) {{ return load<1>({} + {})[0]; }}",
                  writer.pointer(bias.access), Frame{bias.shape, {0, 1}, {2}, {3}}.offset(writer, bias.access));
    }
    write_steps(writer, "Epilogue", frame_,
                epilogue_of(job_.region, power_of_two_in(value_width_, element_bytes_ == 2 ? 8 : 4)));

    const std::string call = fmt::format("Attention<K, {}AttentionMath<K>, Params>(p).run()", math_of(tactic).type);
    return std::move(writer).finish(
        "attention.cuh", call,
        {.tactic = fmt::format("flash {} {}x{} w{} s{}", math_of(tactic).name, tactic.queries(), tactic.keys(),
                               tactic.warps(), tactic.stages),
         .blocks = value_width_ == 0 ? Dim(0) : block_count(tactic),
         .threads = tactic.warps() * 32,
         .shared_bytes = shared_bytes(tactic)},
        tactic.wgmma ? blocks_on_sm(tactic) : 1);
  }

 private:
  AttentionMath math_of(const AttentionTactic& tactic) const {
    // In a shorter sum, the error of splitting would stand out against fp32's own.
    constexpr int kShortestSplitSum = 32;
    if (tactic.wgmma) return {"Warpgroup", "wgmma", 0.02};
    if (multiplies_pairs()) return {"Tensor", "mma", 0.05};
    if (element_ == DType::kFloat32 && job_.device.has_async_copies()) {
      if (job_.allows_tf32()) return {"Tf32", "tf32", 0.12};
      if (key_width_ >= kShortestSplitSum) return {"Tf32", "3xtf32", 0.3};
    }
    return {"Scalar", "fma", 0.8};
  }
  bool multiplies_pairs() const {
    return element_ == DType::kFloat16 || (element_ == DType::kBfloat16 && job_.device.has_async_copies());
  }
  Dim block_count(const AttentionTactic& tactic) const {
    return frame_.count(frame_.batch) * ceil_div(frame_.domain[2], tactic.queries());
  }

  void write_operand(SourceWriter& writer, std::string_view name, const ir::Operand& operand, int width) const {
    // Several heads of the result may share one of the operand's.
    const Frame heads{.domain = {operand.shape[0], operand.shape[1], floor_div(frame_.domain[1], operand.shape[1])},
                      .batch = {0, 1, 2}};
    const ir::Access& access = operand.access;
    const Frame rows{{operand.shape[0], operand.shape[1], operand.shape[2], width}, {0, 1}, {2}, {3}};
    writer.line("struct {} {{", name);
    writer.constant("kWidth", width);
    writer.constant("kVector", rows.contiguous_columns(access, 16 / element_bytes_));
    writer.size_function("pitch", access.strides[2], "Index");
    writer.line(
        "DEVICE static const Element* data(const Params& p, Position head) {{ const At at{{head}}; return {} + {}; "
        "}}\n}};",
        writer.pointer(access),
        heads.offset(writer, {access.buffer, access.offset, {access.strides[0], access.strides[1], 0}}));
  }

  const Job& job_;
  const std::vector<ir::Operand>& operands_;
  DType element_;
  int element_bytes_;
  int key_width_;
  int value_width_;
  Frame frame_;
};

}  // namespace

std::vector<Kernel> write_attention_kernels(const Job& job, int most) {
  const AttentionWriter writer(job);
  std::vector<AttentionTactic> tactics(kTactics.begin(), kTactics.end());
  std::erase_if(tactics, [&](const AttentionTactic& tactic) { return !writer.can_run(tactic); });
  if (tactics.empty()) {
    fail(ErrorKind::kUnsupported, "attention heads of shape {} do not fit this GPU's shared memory",
         to_string(job.region.operands[0].shape));
  }
  std::ranges::stable_sort(tactics, {}, [&](const AttentionTactic& tactic) { return writer.estimate_cycles(tactic); });
  std::vector<Kernel> kernels;
  for (const AttentionTactic& tactic : tactics) {
    if (std::ssize(kernels) < most) kernels.push_back(writer.write(tactic));
  }
  return kernels;
}

}  // namespace glowplug::gpu
