#include "session/ort_providers.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include "core/error.h"
#include "session/ort_option_table.h"

namespace glowplug {
namespace {

void apply_tensorrt_variables(Options& options) {
  constexpr std::string_view kPrefix = "trt_";
  for (const OrtOption& option : ort_option_table()) {
    if (!option.name.starts_with(kPrefix)) continue;
    std::string name(option.name.substr(kPrefix.size()));
    std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::toupper(c); });
    options.set_from_variable(option.name, "ORT_TENSORRT_" + name);
  }
  options.set_from_variable("trt_engine_cache_path", "ORT_TENSORRT_CACHE_PATH");
  options.set_from_variable("trt_timing_cache_path", "ORT_TENSORRT_GLOBAL_CACHE_PATH");
  options.set_from_variable("trt_dump_ep_context_model", "ORT_DUMP_EP_CONTEXT_MODEL");
  options.set_from_variable("trt_ep_context_embed_mode", "ORT_EP_CONTEXT_EMBED_MODE");
}

void apply_provider(Options& options, const ProviderRequest& provider) {
  if (!std::ranges::contains(kProviderNames, provider.name)) {
    fail(ErrorKind::kInvalidArgument, "unknown provider '{}'; the providers are {}", provider.name,
         fmt::join(kProviderNames, ", "));
  }
  if (provider.options.contains("device")) {
    fail(ErrorKind::kInvalidArgument, "{} takes no option 'device': the list of providers chooses the device",
         provider.name);
  }
  if (provider.name == kTensorrtProvider && provider.options.empty()) apply_tensorrt_variables(options);
  for (const auto& [key, value] : provider.options) options.set(key, value);
}

}  // namespace

void apply_providers(Options& options, std::span<const ProviderRequest> providers) {
  if (providers.empty()) return;
  const auto cpu = std::ranges::find(providers, kCpuProvider, &ProviderRequest::name);
  const auto reached = providers.first(std::min<size_t>(cpu - providers.begin() + 1, providers.size()));
  Options unused;  // the CPU takes every node, so providers after it are only checked
  for (const ProviderRequest& provider : providers.subspan(reached.size())) apply_provider(unused, provider);

  if (reached.size() > 1 && reached[0].name != kCudaProvider && reached[1].name == kCudaProvider) {
    options.excluded_device = Device::kGpu;
  }
  for (size_t i = reached.size(); i-- > 0;) apply_provider(options, reached[i]);
  options.device = cpu == providers.end() ? Device::kGpu : Device::kPreferGpu;
  if (cpu == providers.begin()) options.device = Device::kCpu;
}

void apply_session_entry(Options& options, std::string_view key, std::string_view value) {
  constexpr std::string_view kPrefix = "glowplug.";
  try {
    if (key == "session.disable_cpu_ep_fallback") options.set("strict", value);
    if (key == "ep.context_enable") options.set("context_enable", value);
    if (key == "ep.context_file_path") options.set("context_file", value);
    if (key == "ep.context_embed_mode") options.set("context_embed", value);
  } catch (const Error& error) {
    throw error.within(std::string(key));
  }
  if (key.starts_with(kPrefix)) options.set(key.substr(kPrefix.size()), value);
}

}  // namespace glowplug
