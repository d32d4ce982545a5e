#include "gpu/compiler.h"

#include <filesystem>
#include <mutex>
#include <optional>
#include <sstream>
#include <vector>

#include "gpu/provider.h"
#include "gpu/skeletons.h"

namespace glowplug::gpu {
namespace {

struct NvrtcSearch {
  std::mutex mutex;
  std::vector<std::filesystem::path> directories;
  std::optional<nvrtc::Library> loaded;
};

NvrtcSearch& nvrtc_search() {
  static NvrtcSearch instance;
  return instance;
}

const nvrtc::Library& find_nvrtc(int newest_cuda) {
  NvrtcSearch& state = nvrtc_search();
  const std::lock_guard lock(state.mutex);
  if (state.loaded) return *state.loaded;
  std::vector<std::filesystem::path> directories;
  const char* named = std::getenv("GLOWPLUG_NVRTC_DIR");
  std::istringstream list(named != nullptr ? named : "");
  for (std::string folder; std::getline(list, folder, ':');) directories.emplace_back(folder);
  directories.append_range(state.directories);
  directories.insert(directories.end(), {"", "/usr/local/cuda/lib64"});
  const bool takes_cuda13 = newest_cuda >= 13000;
  for (int major = takes_cuda13 ? 13 : 12; major >= 12; --major) {
    for (const auto& directory : directories) {
      state.loaded = nvrtc::Library::load(directory / fmt::format("libnvrtc.so.{}", major));
      if (state.loaded) return *state.loaded;
    }
  }
  fail(ErrorKind::kDevice,
       "NVRTC (libnvrtc.so.{}) was not found: run `pip install {}`, or add its folder to LD_LIBRARY_PATH",
       takes_cuda13 ? 13 : 12, takes_cuda13 ? "\"nvidia-cuda-nvrtc>=13,<14\"" : "nvidia-cuda-nvrtc-cu12");
}

std::vector<std::string> flags_for(const CompileTarget& target) {
  const std::string arch =
      fmt::format("-arch={}_{}{}", target.portable ? "compute" : "sm", target.arch, target.arch == 90 ? "a" : "");
  std::vector<std::string> flags = {arch, "-std=c++17", "-default-device", "-w"};
  return flags;
}

}  // namespace

void add_nvrtc_directory(const std::string& directory) {
  const std::lock_guard lock(nvrtc_search().mutex);
  nvrtc_search().directories.emplace_back(directory);
}

std::string nvrtc_version(int newest_cuda) { return find_nvrtc(newest_cuda).version(); }

std::string describe_target(const CompileTarget& target) {
  std::string text = "flags";
  for (const std::string& flag : flags_for(target)) text += " " + flag;
  for (const Skeleton& skeleton : skeletons()) text += fmt::format("\n{} {}", skeleton.name, digest(skeleton.text));
  return text;
}

std::string compile_kernel(const std::string& source, const CompileTarget& target, nvrtc::Pool& pool) {
  nvrtc::Request request{.source = source, .flags = flags_for(target), .wants_ptx = target.portable};
  for (const Skeleton& skeleton : skeletons()) {
    request.header_names.emplace_back(skeleton.name);
    request.header_texts.emplace_back(skeleton.text);
  }
  return pool.compile(find_nvrtc(target.newest_cuda), request);
}

}  // namespace glowplug::gpu
