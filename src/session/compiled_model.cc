#include "session/compiled_model.h"

#include <fmt/ranges.h>

#include <array>

#include "gpu/provider.h"

namespace glowplug::session {
namespace {

constexpr const char* kOptionSections = "option/";
constexpr const char* kBundleSections = "gpu/";

// Those that decide which kernels there are.
std::map<std::string, std::string> compiled_options(const Options& options) {
  const auto list = [](const auto& names) { return fmt::to_string(fmt::join(names, ",")); };
  constexpr std::array kPrecisions = {"fp32", "tf32", "bf16", "fp16"};
  return {{"precision", kPrecisions.at(static_cast<size_t>(options.precision))},
          {"fp32_nodes", list(options.fp32_nodes)},
          {"optimize", fmt::to_string(options.optimize)},
          {"op_types_to_exclude", list(options.op_types_to_exclude)},
          {"nodes_to_exclude", list(options.nodes_to_exclude)},
          {"excluded_device", options.excluded_device == Device::kGpu ? "gpu" : "cpu"},
          {"min_subgraph_size", fmt::to_string(options.min_subgraph_size)},
          {"profile_min_shapes", options.profile_min_shapes},
          {"profile_opt_shapes", options.profile_opt_shapes},
          {"profile_max_shapes", options.profile_max_shapes}};
}

std::filesystem::path compiled_path(const importer::ModelSource& source, const Options& options) {
  std::filesystem::path named = options.context_file;
  std::error_code missing;
  if (!named.empty() && !is_directory(named, missing)) return named;
  if (source.paths.empty())
    fail(ErrorKind::kInvalidArgument, "this model has no path, so context_file must name a file");
  const std::filesystem::path beside = importer::default_context_path(source.paths[0]);
  return named.empty() ? beside : named / beside.filename();
}

// Empty if there is none.
std::string architecture_of_card(const Options& options) {
  if (options.device == Device::kCpu || options.gpu_build_only) return "";
  const std::vector<gpu::Report::Card> cards = gpu::report().cards;
  return options.device_id < std::ssize(cards) ? cards[options.device_id].arch : "";
}

}  // namespace

Options with_compiled_options(Options options, const importer::ModelSource& source) {
  if (!source.compiled) return options;
  const importer::Sections stored = importer::sections_under(*source.compiled, kOptionSections);
  const auto defaults = compiled_options({});
  for (const auto& [key, given] : compiled_options(options)) {
    const bool is_chosen = given != defaults.at(key) || (key == "precision" && options.is_precision_chosen);
    if (!is_chosen && stored.contains(key)) options.set(key, stored.at(key));
  }
  return options;
}

std::shared_ptr<gpu::Bundle> bundle_in(const importer::ModelSource& source) {
  if (!source.compiled) return nullptr;
  gpu::Bundle::Entries entries;
  for (const auto& [name, contents] : importer::sections_under(*source.compiled, kBundleSections)) {
    entries.emplace(name, contents);
  }
  return std::make_shared<gpu::Bundle>(std::move(entries));
}

importer::ContextModel compile_model(const importer::ModelSource& source, const Options& options,
                                     const RecordKernels& record) {
  if (source.compiled) fail(ErrorKind::kInvalidArgument, "this model is compiled already: give its original");
  if (options.int8 && !options.calibration_table.empty()) {
    fail(ErrorKind::kInvalidArgument,
         "a compiled model holds no calibration table: compile the model that `glowplug calibrate --qdq` writes");
  }
  const std::string card = architecture_of_card(options);
  std::vector<std::string> architectures = options.context_archs;
  if (architectures.empty()) architectures = {options.gpu_arch.empty() ? card : options.gpu_arch};
  if (architectures[0].empty()) {
    fail(ErrorKind::kInvalidArgument,
         "there is no GPU to compile for: name an architecture such as sm_86, with --arch or context_archs");
  }
  const importer::ContextSettings settings{compiled_path(source, options), options.context_embed,
                                           options.context_strip_weights,
                                           fmt::to_string(fmt::join(architectures, ","))};
  importer::check_context_settings(source, settings);

  const auto bundle = std::make_shared<gpu::Bundle>();
  for (const std::string& architecture : architectures) {
    Options target = options;
    target.device = Device::kGpu;
    target.gpu_build_only = architecture != card;
    target.gpu_arch = target.gpu_build_only ? architecture : "";
    record(target, bundle);
  }
  importer::Sections built;
  const auto stored = compiled_options(options);
  for (const auto& [key, value] : stored) built[kOptionSections + key] = value;
  for (const auto& [name, entry] : bundle->entries()) built[kBundleSections + name] = entry;
  return importer::make_context_model(source, std::move(built), settings);
}

}  // namespace glowplug::session
