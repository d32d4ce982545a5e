#include "ort_plugin/execution_provider.h"

#include <fmt/ranges.h>

#include "gpu/provider.h"
#include "ort_plugin/context_nodes.h"
#include "ort_plugin/fused_node.h"
#include "ort_plugin/graph_export.h"
#include "ort_plugin/partition_options.h"
#include "ort_plugin/partitions.h"
#include "session/ort_providers.h"

namespace glowplug::ort_plugin {
namespace {

Options read_options(const OrtSessionOptions* session_options) {
  constexpr std::string_view kPrefix = "ep.glowplugexecutionprovider.";
  OrtKeyValuePairs* entries = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(session_options, &entries));
  Options options{.device = Device::kGpu};
  const auto pairs = Ort::KeyValuePairs(entries).GetKeyValuePairs();
  for (const auto& [key, value] : pairs) {
    if (key.starts_with(kPrefix)) options.set(key.substr(kPrefix.size()), value);
  }
  if (options.context_enable || options.context_embed || !options.context_file.empty()) {
    fail(ErrorKind::kInvalidArgument,
         "ONNX Runtime writes the compiled model, so set the session entries ep.context_enable, ep.context_file_path "
         "and ep.context_embed_mode in place of the provider's options");
  }
  for (const auto& [key, value] : pairs) {
    if (key.starts_with("ep.context_") || key.starts_with("session.")) apply_session_entry(options, key, value);
  }
  return options;
}

}  // namespace

ExecutionProvider::ExecutionProvider(const OrtSessionOptions* session_options, std::optional<int> card)
    : OrtEp{.ort_version_supported = ORT_API_VERSION},
      options_(read_options(session_options)),
      memory_(card ? Memory::kDevice : Memory::kHost) {
  if (!card && options_.device == Device::kGpu) {
    fail(ErrorKind::kDevice, "{} found no GPU that works (device=cpu needs none): {}", kProviderName,
         fmt::join(gpu::report().problems, "; "));
  }
  if (card && options_.device_id != *card) {
    fail(ErrorKind::kInvalidArgument,
         "device_id is {}, but ONNX Runtime has chosen GPU {}; choose with add_provider_for_devices",
         options_.device_id, *card);
  }
  GetName = [](const OrtEp*) noexcept { return kProviderName; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
    return to_status([&] { static_cast<ExecutionProvider*>(self)->claim(Ort::ConstGraph(graph), support); });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** nodes, size_t count, OrtNodeComputeInfo** results,
               OrtNode** contexts) noexcept {
    return to_status([&] { static_cast<ExecutionProvider*>(self)->compile(graphs, nodes, count, results, contexts); });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** nodes, size_t count) noexcept {
    for (size_t i = 0; i < count; ++i) delete static_cast<FusedNode*>(nodes[i]);
  };
}

void ExecutionProvider::claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* support) {
  const bool is_body = graph.GetParentNode() != nullptr;
  model_inputs_.clear();
  for (const auto& input : graph.GetInputs()) {
    if (!is_body && input.IsRequiredGraphInput()) model_inputs_.insert(input.GetName());
  }
  // ONNX Runtime can write no EPContext node inside an If or a Loop. Their bodies are claimed when its file is loaded.
  if (options_.context_enable && is_body) return;
  const OrtNodeFusionOptions fusion{.ort_version_supported = ORT_API_VERSION, .drop_constant_initializers = true};
  for (const auto& nodes : choose_partitions(graph, options_)) {
    Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(support, nodes.data(), nodes.size(), &fusion));
  }
}

void ExecutionProvider::compile(const OrtGraph** graphs, const OrtNode** nodes, size_t count,
                                OrtNodeComputeInfo** results, OrtNode** contexts) {
  std::vector<std::unique_ptr<FusedNode>> fused;
  std::vector<Ort::Node> written;
  for (size_t i = 0; i < count; ++i) {
    const Ort::ConstGraph graph(graphs[i]);
    const Ort::ConstNode node(nodes[i]);
    std::string model = export_partition(graph, node, model_inputs_);
    Options options = options_for_partition(options_, node);
    const std::filesystem::path path = graph.GetModelPath();
    if (std::exchange(options.context_enable, false)) {
      written.push_back(make_context_node(model, node, options, path, contexts_made_++));
    } else if (!path.empty()) {
      options.context_file = path;  // a side file lies beside it
    }
    fused.push_back(std::make_unique<FusedNode>(std::move(model), node, options, memory_));
  }
  for (size_t i = 0; i < count; ++i) results[i] = fused[i].release();
  for (size_t i = 0; i < written.size(); ++i) contexts[i] = written[i].release();
}

}  // namespace glowplug::ort_plugin
