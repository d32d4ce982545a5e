#include "gpu/compiler.h"

#include <nvrtc.h>

#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <sstream>
#include <vector>

#include "gpu/provider.h"
#include "gpu/shared_library.h"
#include "gpu/skeletons.h"

#define GLOWPLUG_NVRTC_FUNCTIONS(X) \
  X(nvrtcVersion)                   \
  X(nvrtcGetErrorString)            \
  X(nvrtcCreateProgram)             \
  X(nvrtcDestroyProgram)            \
  X(nvrtcCompileProgram)            \
  X(nvrtcGetProgramLogSize)         \
  X(nvrtcGetProgramLog)             \
  X(nvrtcGetCUBINSize)              \
  X(nvrtcGetCUBIN)                  \
  X(nvrtcGetPTXSize)                \
  X(nvrtcGetPTX)

namespace glowplug::gpu {
namespace {

struct Nvrtc {
  GLOWPLUG_NVRTC_FUNCTIONS(GLOWPLUG_DECLARE_FUNCTION)
  std::string version;
};

struct NvrtcSearch {
  std::mutex mutex;
  std::vector<std::filesystem::path> directories;
  std::optional<Nvrtc> loaded;
};

NvrtcSearch& nvrtc_search() {
  static NvrtcSearch instance;
  return instance;
}

std::optional<Nvrtc> load_from(const std::filesystem::path& directory, int major) {
  void* library = dlopen((directory / fmt::format("libnvrtc.so.{}", major)).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return {};
  Nvrtc table;
  GLOWPLUG_NVRTC_FUNCTIONS(GLOWPLUG_FIND_FUNCTION)
  int minor = 0;
  table.nvrtcVersion(&major, &minor);
  table.version = fmt::format("{}.{}", major, minor);
  // NVRTC opens its built-ins by bare name, which finds them in a wheel's folder only if they are already loaded.
  dlopen((directory / ("libnvrtc-builtins.so." + table.version)).c_str(), RTLD_NOW | RTLD_LOCAL);
  return table;
}

const Nvrtc& nvrtc(int newest_cuda) {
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
      state.loaded = load_from(directory, major);
      if (state.loaded) return *state.loaded;
    }
  }
  fail(ErrorKind::kDevice,
       "NVRTC (libnvrtc.so.{}) was not found: run `pip install {}`, or add its folder to LD_LIBRARY_PATH",
       takes_cuda13 ? 13 : 12, takes_cuda13 ? "\"nvidia-cuda-nvrtc>=13,<14\"" : "nvidia-cuda-nvrtc-cu12");
}

std::string read_output(nvrtcProgram program, nvrtcResult (*get_size)(nvrtcProgram, size_t*),
                        nvrtcResult (*get)(nvrtcProgram, char*)) {
  size_t size = 0;
  get_size(program, &size);
  std::string output(size, '\0');
  get(program, output.data());
  return output;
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

std::string nvrtc_version(int newest_cuda) { return nvrtc(newest_cuda).version; }

std::string describe_target(const CompileTarget& target) {
  std::string text = "flags";
  for (const std::string& flag : flags_for(target)) text += " " + flag;
  for (const Skeleton& skeleton : skeletons()) text += fmt::format("\n{} {}", skeleton.name, digest(skeleton.text));
  return text;
}

std::string compile_kernel(const std::string& source, const CompileTarget& target) {
  const Nvrtc& api = nvrtc(target.newest_cuda);
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const Skeleton& skeleton : skeletons()) {
    names.push_back(skeleton.name);
    texts.push_back(skeleton.text);
  }
  nvrtcProgram program = nullptr;
  nvrtcResult result = api.nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", static_cast<int>(names.size()),
                                              texts.data(), names.data());
  if (result != NVRTC_SUCCESS) fail(ErrorKind::kDevice, "NVRTC failed: {}", api.nvrtcGetErrorString(result));
  const std::unique_ptr<nvrtcProgram, decltype(api.nvrtcDestroyProgram)> owner(&program, api.nvrtcDestroyProgram);

  const std::vector<std::string> flags = flags_for(target);
  std::vector<const char*> options;
  for (const std::string& flag : flags) options.push_back(flag.c_str());
  result = api.nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data());
  if (result != NVRTC_SUCCESS) {
    fail(ErrorKind::kDevice, "NVRTC {} could not build a kernel ({}): {}", api.version, api.nvrtcGetErrorString(result),
         read_output(program, api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog).c_str());
  }
  return target.portable ? read_output(program, api.nvrtcGetPTXSize, api.nvrtcGetPTX)
                         : read_output(program, api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN);
}

}  // namespace glowplug::gpu
