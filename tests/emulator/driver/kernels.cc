// Modules and launches.
#include <dlfcn.h>

#include <span>

#include "emulator/cluster.h"
#include "emulator/driver/driver.h"

struct CUfunc_st {
  std::string module;
  const glowplug::emulator::Entry* entry = nullptr;
  int most_shared_bytes = 48 << 10;
  int largest_cluster = 8;
};
struct CUmod_st {
  void* library;
  CUfunc_st function;
};

using namespace glowplug::emulator;

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  GLOWPLUG_ENTER_CONTEXT();
  const auto* path = static_cast<const char*>(image);
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return CUDA_ERROR_INVALID_IMAGE;
  *module = new CUmod_st{library, {path}};
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
  GLOWPLUG_ENTER_CONTEXT();
  finish_all_streams();
  dlclose(module->library);
  delete module;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  GLOWPLUG_ENTER_CONTEXT();
  *function = &module->function;
  module->function.entry = static_cast<const Entry*>(dlsym(module->library, (std::string(name) + "_entry").c_str()));
  return module->function.entry != nullptr ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  GLOWPLUG_ENTER_CONTEXT();
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
      if (value < 0 || value > kMostSharedBytes) return CUDA_ERROR_INVALID_VALUE;
      function->most_shared_bytes = value;
      return CUDA_SUCCESS;
    case CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED:
      function->largest_cluster = value != 0 ? 16 : 8;
      return CUDA_SUCCESS;
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT: return CUDA_SUCCESS;
    default: return CUDA_ERROR_NOT_SUPPORTED;
  }
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** arguments, void** /*extra*/) {
  GLOWPLUG_ENTER_CONTEXT();
  Launch launch{.module = function->module,
                .entry = function->entry,
                .grid = {config->gridDimX, config->gridDimY, config->gridDimZ},
                .block = {config->blockDimX, config->blockDimY, config->blockDimZ},
                .shared_bytes = config->sharedMemBytes,
                .open_activations = open_activations};
  for (const auto& [id, padding, value] : std::span(config->attrs, config->numAttrs)) {
    if (id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) {
      launch.overlaps_previous = value.programmaticStreamSerializationAllowed != 0;
    } else if (id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION && value.clusterDim.y == 1 && value.clusterDim.z == 1) {
      launch.cluster = value.clusterDim.x;
    } else {
      return CUDA_ERROR_NOT_SUPPORTED;
    }
  }
  const auto within = [](uint64_t count, uint64_t most) { return count >= 1 && count <= most; };
  if (!within(launch.grid.x, INT32_MAX) || !within(launch.grid.y, 65535) || !within(launch.grid.z, 65535) ||
      !within(uint64_t{launch.block.x} * launch.block.y * launch.block.z, 1024) ||
      launch.shared_bytes > function->most_shared_bytes) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (!within(launch.cluster, function->largest_cluster) || launch.grid.x % launch.cluster != 0)
    return CUDA_ERROR_INVALID_CLUSTER_SIZE;
  for (const unsigned long* size = launch.entry->argument_sizes; *size != 0; ++size) {
    const auto* argument = static_cast<const char*>(*arguments++);
    launch.arguments.emplace_back(argument, argument + *size);
  }
  enqueue(config->hStream, [launch = std::move(launch)] { Cluster::run(launch); });
  return CUDA_SUCCESS;
}
