#include "session/ort_option_table.h"

#include "core/error.h"
#include "session/option_text.h"

namespace glowplug {
namespace {

using namespace option_text;
using Names = std::initializer_list<std::string_view>;

bool is_switched_on(std::string_view value) { return !value.empty() && value != "0" && lowercase(value) != "false"; }

void add_equivalents(std::vector<OrtOption>& table) {
  table.insert(table.end(), {{"trt_op_types_to_exclude", "op_types_to_exclude"},
                             {"trt_min_subgraph_size", "min_subgraph_size"},
                             {"trt_dump_subgraphs", "dump_subgraphs"},
                             {"trt_engine_cache_enable", "cache"},
                             {"trt_engine_cache_path", "cache_dir"},
                             {"trt_dump_ep_context_model", "context_enable"},
                             {"trt_ep_context_file_path", "context_file"},
                             {"trt_ep_context_embed_mode", "context_embed"},
                             {"trt_weight_stripped_engine_enable", "context_strip_weights"},
                             {"trt_onnx_model_folder_path", "original_model_folder"},
                             {"trt_profile_min_shapes", "profile_min_shapes"},
                             {"trt_profile_opt_shapes", "profile_opt_shapes"},
                             {"trt_profile_max_shapes", "profile_max_shapes"}});
  // Each switch permits a precision, and the fastest and most exact of those permitted is taken.
  for (const auto& [name, precision] : {std::pair("use_tf32", Precision::kTf32),
                                        {"trt_bf16_enable", Precision::kBf16},
                                        {"trt_fp16_enable", Precision::kFp16}}) {
    table.push_back({name, "", "true|false", [precision = precision](Options& o, std::string_view v) {
                       o.is_precision_chosen = true;
                       if (to_bool(v)) {
                         o.precision = std::max(o.precision, precision);
                       } else if (o.precision == precision) {
                         o.precision = Precision::kFp32;
                       }
                     }});
  }
  table.push_back({"trt_int8_enable", "", "true|false", [](Options& o, std::string_view v) {
                     o.int8 = to_bool(v);
                     o.is_precision_chosen = true;
                   }});
  table.push_back({"trt_int8_calibration_table_name", "", "a file", [](Options& o, std::string_view v) {
                     o.calibration_table = v;
                     o.table_is_in_cache_dir = true;
                   }});
  table.push_back({"trt_timing_cache_path", "", "a folder", [](Options& o, std::string_view v) {
                     if (o.cache_dir.empty()) o.cache_dir = v;
                   }});
  table.push_back({"trt_builder_optimization_level", "", "0 to 5", [](Options& o, std::string_view v) {
                     constexpr int kDefaultLevel = 3;
                     constexpr int kHighestLevel = 5;
                     const int level = to_count(v);
                     if (level > kHighestLevel) throw BadValue{};
                     if (level != kDefaultLevel) o.gpu_tune = level > kDefaultLevel;
                   }});
}

// docs/options.md says why each is unnecessary.
void add_unnecessary(std::vector<OrtOption>& table) {
  // clang-format off
  const Names names = {
      "trt_max_partition_iterations", "trt_max_workspace_size", "trt_layer_norm_fp32_fallback",
      "trt_int8_use_native_calibration_table", "trt_dla_core", "trt_engine_cache_prefix", "trt_engine_hw_compatible",
      "trt_engine_decryption_lib_path", "trt_timing_cache_enable", "trt_force_timing_cache", "trt_auxiliary_streams",
      "trt_tactic_sources", "trt_build_heuristics_enable", "trt_sparsity_enable", "trt_force_sequential_engine_build",
      "trt_context_memory_sharing_enable", "trt_cuda_graph_enable", "trt_detailed_build_log", "trt_preview_features",
      "trt_onnx_bytestream", "trt_onnx_bytestream_size", "trt_external_data_bytestream",
      "trt_external_data_bytestream_size", "trt_load_user_initializer", "has_user_compute_stream",
      "arena_extend_strategy", "use_arena", "do_copy_in_default_stream", "enable_cuda_graph", "prefer_nhwc",
      "cudnn_conv_algo_search", "cudnn_conv_use_max_workspace", "cudnn_conv1d_pad_to_nc1d", "tunable_op_enable",
      "tunable_op_tuning_enable", "tunable_op_max_tuning_duration_ms", "enable_skip_layer_norm_strict_mode",
      "use_ep_level_unified_stream", "sdpa_kernel", "fuse_conv_bias", "gpu_external_alloc", "gpu_external_free",
      "gpu_external_empty_cache"};
  // clang-format on
  for (const std::string_view name : names) table.push_back({name, "", "", [](Options&, std::string_view) {}});
}

void add_lacking(std::vector<OrtOption>& table) {
  const auto refuse = [&](std::string_view name, std::string_view reason) {
    table.push_back({name, "", "", [name, reason](Options&, std::string_view value) {
                       if (is_switched_on(value)) fail(ErrorKind::kUnsupported, "option '{}': {}", name, reason);
                     }});
  };
  refuse("trt_dla_enable", "Glowplug runs on GPUs and CPUs, not on a DLA");
  refuse("trt_extra_plugin_lib_paths", "TensorRT's plugins need TensorRT");
  refuse("trt_engine_decryption_enable",
         "the cache is not encrypted; it holds no weight tensors, and cache=false turns it off");
}

}  // namespace

std::span<const OrtOption> ort_option_table() {
  static const std::vector<OrtOption> table = [] {
    std::vector<OrtOption> rows;
    add_equivalents(rows);
    add_unnecessary(rows);
    add_lacking(rows);
    return rows;
  }();
  return table;
}

}  // namespace glowplug
