#include "ort_plugin/execution_provider.h"

#include <fmt/ranges.h>

#include "gpu/provider.h"
#include "ort_plugin/fused_node.h"
#include "ort_plugin/partitions.h"

namespace glowplug::ort_plugin {
namespace {

Options read_options(const OrtSessionOptions* session_options) {
  constexpr std::string_view kPrefix = "ep.glowplugexecutionprovider.";
  OrtKeyValuePairs* entries = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(session_options, &entries));
  Options options{.device = Device::kGpu};
  for (const auto& [key, value] : Ort::KeyValuePairs(entries).GetKeyValuePairs()) {
    if (key.starts_with(kPrefix)) options.set(key.substr(kPrefix.size()), value);
    if (key == "ep.context_enable" && value == "1") {
      fail(ErrorKind::kUnsupported, "ep.context_enable is set, but the plugin writes no EPContext models");
    }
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
               OrtNode**) noexcept {
    return to_status([&] { static_cast<ExecutionProvider*>(self)->compile(graphs, nodes, count, results); });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** nodes, size_t count) noexcept {
    for (size_t i = 0; i < count; ++i) delete static_cast<FusedNode*>(nodes[i]);
  };
}

void ExecutionProvider::claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* support) const {
  const OrtNodeFusionOptions fusion{.ort_version_supported = ORT_API_VERSION, .drop_constant_initializers = true};
  for (const auto& nodes : choose_partitions(graph, options_)) {
    Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(support, nodes.data(), nodes.size(), &fusion));
  }
}

void ExecutionProvider::compile(const OrtGraph** graphs, const OrtNode** nodes, size_t count,
                                OrtNodeComputeInfo** results) const {
  // The partitions already follow these.
  Options options = options_;
  options.op_types_to_exclude.clear();
  options.nodes_to_exclude.clear();
  options.min_subgraph_size = 1;

  std::vector<std::unique_ptr<FusedNode>> fused;
  for (size_t i = 0; i < count; ++i) {
    fused.push_back(
        std::make_unique<FusedNode>(Ort::ConstGraph(graphs[i]), Ort::ConstNode(nodes[i]), options, memory_));
  }
  for (size_t i = 0; i < count; ++i) results[i] = fused[i].release();
}

}  // namespace glowplug::ort_plugin
