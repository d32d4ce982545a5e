#include "session/options.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>

#include "core/error.h"
#include "session/option_text.h"
#include "session/ort_option_table.h"

namespace glowplug {
namespace {

using namespace option_text;

constexpr auto kOptions = std::to_array<OptionSpec>({
    {"device", "auto|gpu|cpu|prefer_gpu", "auto",
     "Where to run. auto takes the GPU if one works, and otherwise the CPU. prefer_gpu also warns when it takes the "
     "CPU.",
     [](Options& o, std::string_view v) {
       o.device = one_of<Device>(
           v,
           {{"auto", Device::kAuto}, {"gpu", Device::kGpu}, {"cpu", Device::kCpu}, {"prefer_gpu", Device::kPreferGpu}});
     }},
    {"precision", "fp32|tf32|fp16|bf16|int8", "fp32",
     "On the GPU, tf32 rounds the operands of products, and fp16 and bf16 store activations and weights in 16 bits. "
     "On the CPU, bf16 rounds the operands of products. "
     "int8 quantises products on either device, and leaves the rest in fp16 on the GPU.",
     [](Options& o, std::string_view v) {
       using enum Precision;
       o.precision =
           one_of<Precision>(v, {{"fp32", kFp32}, {"tf32", kTf32}, {"fp16", kFp16}, {"bf16", kBf16}, {"int8", kFp16}});
       o.int8 = lowercase(v) == "int8";
       o.is_precision_chosen = true;
     }},
    {"calibration_table", "a file", "", "The scales for int8, from glowplug calibrate, TensorRT or ONNX Runtime.",
     [](Options& o, std::string_view v) {
       o.calibration_table = v;
       o.table_is_in_cache_dir = false;
     }},
    {"fp32_nodes", "node or operator names, separated by commas", "",
     "Nodes whose kernels read and write fp32 under fp16, bf16 or int8.",
     [](Options& o, std::string_view v) { o.fp32_nodes = to_list(v); }},
    {"device_id", "0, 1, 2, ...", "0", "Which GPU to use.",
     [](Options& o, std::string_view v) { o.device_id = to_count(v); }},
    {"threads", "0, 1, 2, ...", "0", "Threads of the CPU provider. 0 means one for each core.",
     [](Options& o, std::string_view v) { o.threads = to_count(v); }},
    {"op_types_to_exclude", "operator names, separated by commas", "", "Operators to leave to excluded_device.",
     [](Options& o, std::string_view v) { o.op_types_to_exclude = to_list(v); }},
    {"optimize", "true|false", "true", "false turns off simplification and fusion, to track down a wrong result.",
     [](Options& o, std::string_view v) { o.optimize = to_bool(v); }},
    {"gpu_arch", "an architecture such as sm_86", "", "Build kernels within the limits of another GPU than the card's.",
     [](Options& o, std::string_view v) { o.gpu_arch = lowercase(v); }},
    {"gpu_build_only", "true|false", "false",
     "With gpu_arch, build engines without a card. The model can be explained, but not run.",
     [](Options& o, std::string_view v) { o.gpu_build_only = to_bool(v); }},
    {"gpu_tune", "auto|true|false", "auto",
     "When to time candidate kernels on the card. auto: in the background once calls keep coming, and at warm-up. "
     "true: at each build.",
     [](Options& o, std::string_view v) {
       o.gpu_tune = one_of<std::optional<bool>>(
           v, {{"auto", std::nullopt}, {"true", true}, {"false", false}, {"1", true}, {"0", false}});
     }},
    {"gpu_serial", "true|false", "false", "Run kernels one at a time and reuse no buffer, to track down a race.",
     [](Options& o, std::string_view v) { o.gpu_serial = to_bool(v); }},
    {"gpu_nvrtc", "true|false", "true", "false uses only the kernels of a compiled model, as if NVRTC were missing.",
     [](Options& o, std::string_view v) { o.gpu_nvrtc = to_bool(v); }},
    {"nodes_to_exclude", "node names, separated by commas", "", "Nodes to leave to excluded_device.",
     [](Options& o, std::string_view v) { o.nodes_to_exclude = to_list(v); }},
    {"excluded_device", "cpu|gpu", "cpu",
     "Where excluded nodes run. On the GPU they are not fused, and keep their declared types.",
     [](Options& o, std::string_view v) {
       o.excluded_device = one_of<Device>(v, {{"cpu", Device::kCpu}, {"gpu", Device::kGpu}});
     }},
    {"min_subgraph_size", "1, 2, 3, ...", "1", "A partition with fewer nodes is left to excluded_device.",
     [](Options& o, std::string_view v) { o.min_subgraph_size = to_count(v); }},
    {"dump_subgraphs", "true|false", "false",
     "Write each GPU partition's nodes and primitives to a text file in the current folder.",
     [](Options& o, std::string_view v) { o.dump_subgraphs = to_bool(v); }},
    {"strict", "true|false", "false", "Make it an error for any node to fall back to the CPU.",
     [](Options& o, std::string_view v) { o.strict = to_bool(v); }},
    {"cache", "true|false", "true", "Keep compiled kernels and tuned choices on disk.",
     [](Options& o, std::string_view v) { o.cache = to_bool(v); }},
    {"cache_dir", "a folder", "",
     "Where the cache is. The default is GLOWPLUG_CACHE_DIR, or else glowplug in the user's cache folder.",
     [](Options& o, std::string_view v) { o.cache_dir = v; }},
    {"cache_max_bytes", "a number of bytes", "1073741824",
     "Over this size, the cache drops the entries that were used least recently.",
     [](Options& o, std::string_view v) { o.cache_max_bytes = to_number<uint64_t>(v); }},
    {"gpu_mem_limit", "a number of bytes", "0", "The most GPU memory that the session may allocate. 0 means no limit.",
     [](Options& o, std::string_view v) { o.gpu_mem_limit = to_number<uint64_t>(v); }},
    {"user_compute_stream", "a CUDA stream's address, in decimal", "0",
     "Each call first waits for the work that is queued on this stream.",
     [](Options& o, std::string_view v) { o.user_compute_stream = to_number<uint64_t>(v); }},
    {"deterministic", "true|false", "false", "Give the same bits for the same inputs, whatever ran before.",
     [](Options& o, std::string_view v) { o.deterministic = to_bool(v); }},
    {"profile_min_shapes", "shapes, as in ids:1x8,mask:1x8", "",
     "The smallest shapes to build for at load. Repeat the names for more profiles.",
     [](Options& o, std::string_view v) { o.profile_min_shapes = v; }},
    {"profile_opt_shapes", "shapes, as in ids:1x8,mask:1x8", "", "The shapes to build and tune for at load.",
     [](Options& o, std::string_view v) { o.profile_opt_shapes = v; }},
    {"profile_max_shapes", "shapes, as in ids:1x8,mask:1x8", "",
     "The largest shapes to build for at load. Larger ones still run.",
     [](Options& o, std::string_view v) { o.profile_max_shapes = v; }},
    {"context_enable", "true|false", "false", "Write a compiled model when the session is made.",
     [](Options& o, std::string_view v) { o.context_enable = to_bool(v); }},
    {"context_file", "a file or a folder", "", "Where to write it. The default is NAME_ctx.onnx, beside the model.",
     [](Options& o, std::string_view v) { o.context_file = v; }},
    {"context_archs", "architectures, separated by commas", "", "What to compile it for. The default is the card.",
     [](Options& o, std::string_view v) { o.context_archs = to_list(lowercase(v)); }},
    {"context_embed", "true|false", "false", "Write it as one file, with no side file.",
     [](Options& o, std::string_view v) { o.context_embed = to_bool(v); }},
    {"context_strip_weights", "true|false", "false", "Leave the original model out of it.",
     [](Options& o, std::string_view v) { o.context_strip_weights = to_bool(v); }},
    {"original_model_folder", "a folder", "", "Where the original of a stripped model is. The default is beside it.",
     [](Options& o, std::string_view v) { o.original_model_folder = v; }},
});

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::ranges::iota(row, 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j] ? 0 : 1);
      diagonal = row[j + 1];
      row[j + 1] = std::min({replaced, row[j] + 1, diagonal + 1});
    }
  }
  return row.back();
}

std::string_view nearest_key(std::string_view key) {
  std::vector<std::string_view> keys;
  for (const OptionSpec& spec : kOptions) keys.push_back(spec.key);
  for (const OrtOption& option : ort_option_table()) keys.push_back(option.name);
  return std::ranges::min(keys, {}, [&](std::string_view each) { return edit_distance(key, each); });
}

}  // namespace

std::span<const OptionSpec> option_table() { return kOptions; }

void Options::set(std::string_view key, std::string_view value) {
  key = trimmed(key);
  const auto ort_options = ort_option_table();
  const auto ort = std::ranges::find(ort_options, key, &OrtOption::name);
  const bool is_ort = ort != ort_options.end();
  const auto* spec = std::ranges::find(kOptions, is_ort ? ort->key : key, &OptionSpec::key);
  if (!is_ort && spec == kOptions.end()) {
    fail(ErrorKind::kInvalidArgument, "unknown option '{}'; the nearest is '{}'", key, nearest_key(key));
  }
  try {
    if (spec == kOptions.end()) return ort->apply(*this, trimmed(value));
    spec->apply(*this, trimmed(value));
  } catch (const BadValue&) {
    fail(ErrorKind::kInvalidArgument, "option '{}' is '{}', expected {}", key, value,
         spec == kOptions.end() ? ort->values : spec->values);
  }
}

void Options::set_from_variable(std::string_view key, const std::string& variable) {
  const char* value = std::getenv(variable.c_str());
  if (value == nullptr || *value == '\0') return;
  try {
    set(key, value);
  } catch (const Error& error) {
    throw error.within(variable);
  }
}

Options Options::with_environment() const {
  Options options = *this;
  if (!is_precision_chosen) options.set_from_variable("precision", "GLOWPLUG_PRECISION");
  return options;
}

}  // namespace glowplug
