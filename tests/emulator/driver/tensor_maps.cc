// Tensor maps of matrices under the 128-byte swizzle.
#include <cstring>

#include "emulator/device/machine.h"
#include "emulator/driver/driver.h"

CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* data,
                                const cuuint64_t* sizes, const cuuint64_t* pitches, const cuuint32_t* box,
                                const cuuint32_t* steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion /*promotion*/, CUtensorMapFloatOOBfill fill) {
  if (type != CU_TENSOR_MAP_DATA_TYPE_UINT16 || rank != 2 || box[0] != 64 || steps[0] != 1 || steps[1] != 1 ||
      interleave != CU_TENSOR_MAP_INTERLEAVE_NONE || swizzle != CU_TENSOR_MAP_SWIZZLE_128B ||
      fill != CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) {
    return CUDA_ERROR_NOT_SUPPORTED;
  }
  const auto is_aligned = [](const void* pointer, size_t to) { return reinterpret_cast<uintptr_t>(pointer) % to == 0; };
  if (!is_aligned(map, 64) || !is_aligned(data, 16) || pitches[0] % 16 != 0 || pitches[0] < sizes[0] * 2 ||
      sizes[0] == 0 || sizes[1] == 0 || box[1] == 0 || box[1] > 256) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const glowplug::emulator::MappedMatrix matrix{static_cast<char*>(data), sizes[0], sizes[1], pitches[0], box[1]};
  std::memcpy(map, &matrix, sizeof matrix);
  return CUDA_SUCCESS;
}
