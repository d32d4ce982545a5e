#include "nvrtc/library.h"

#include <nvrtc.h>

#include <ranges>

#include "core/shared_library.h"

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

namespace glowplug::nvrtc {
namespace {

std::string read_output(nvrtcProgram program, nvrtcResult (*get_size)(nvrtcProgram, size_t*),
                        nvrtcResult (*get)(nvrtcProgram, char*)) {
  size_t size = 0;
  get_size(program, &size);
  std::string output(size, '\0');
  get(program, output.data());
  return output;
}

std::vector<const char*> c_strings(const std::vector<std::string>& texts) {
  return texts | std::views::transform(&std::string::c_str) | std::ranges::to<std::vector>();
}

}  // namespace

struct Library::Functions {
  GLOWPLUG_NVRTC_FUNCTIONS(GLOWPLUG_DECLARE_FUNCTION)
};

std::optional<Library> Library::load(const std::filesystem::path& file) {
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return {};
  Functions table;
  GLOWPLUG_NVRTC_FUNCTIONS(GLOWPLUG_FIND_FUNCTION)
  int major = 0;
  int minor = 0;
  table.nvrtcVersion(&major, &minor);
  Library loaded;
  loaded.functions_ = std::make_shared<const Functions>(table);
  loaded.file_ = file_holding(reinterpret_cast<const void*>(table.nvrtcVersion));
  loaded.version_ = fmt::format("{}.{}", major, minor);
  // NVRTC opens its built-ins by bare name, which finds them in a wheel's folder only if they are already loaded.
  dlopen((loaded.file_.parent_path() / ("libnvrtc-builtins.so." + loaded.version_)).c_str(), RTLD_NOW | RTLD_LOCAL);
  return loaded;
}

std::string Library::compile(const Request& request) const {
  const Functions& api = *functions_;
  nvrtcProgram program = nullptr;
  nvrtcResult result = api.nvrtcCreateProgram(
      &program, request.source.c_str(), "kernel.cu", static_cast<int>(request.header_names.size()),
      c_strings(request.header_texts).data(), c_strings(request.header_names).data());
  if (result != NVRTC_SUCCESS) fail(ErrorKind::kDevice, "NVRTC failed: {}", api.nvrtcGetErrorString(result));
  const std::unique_ptr<nvrtcProgram, decltype(api.nvrtcDestroyProgram)> owner(&program, api.nvrtcDestroyProgram);

  result = api.nvrtcCompileProgram(program, static_cast<int>(request.flags.size()), c_strings(request.flags).data());
  if (result != NVRTC_SUCCESS) {
    fail(ErrorKind::kDevice, "NVRTC {} could not build a kernel ({}): {}", version_, api.nvrtcGetErrorString(result),
         read_output(program, api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog).c_str());
  }
  return request.wants_ptx ? read_output(program, api.nvrtcGetPTXSize, api.nvrtcGetPTX)
                           : read_output(program, api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN);
}

}  // namespace glowplug::nvrtc
