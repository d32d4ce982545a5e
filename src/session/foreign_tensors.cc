#include "session/foreign_tensors.h"

#include <map>
#include <mutex>

#include "gpu/card.h"
#include "onnx/model.h"

namespace glowplug {
namespace {

const gpu::Card& card_numbered(int device_id) {
  static std::mutex mutex;
  static auto& cards = *new std::map<int, gpu::Card>;  // never destroyed: a caller may free its tensors last
  const std::scoped_lock lock(mutex);
  return cards.try_emplace(device_id, device_id).first->second;
}

}  // namespace

DType foreign_dtype(int64_t element_type) {
  importer::require(element_type > 0, "its element type is {}, which is none of ONNX's", element_type);
  return importer::dtype_from_onnx(element_type);
}

Tensor borrow_foreign(int64_t element_type, Extents extents, const void* data, Memory memory,
                      std::shared_ptr<const void> owner) {
  const DType dtype = foreign_dtype(element_type);
  importer::require(dtype != DType::kString, "strings cannot be passed by their address");
  Tensor tensor(dtype, std::move(extents), const_cast<void*>(data), std::move(owner), memory);
  if (tensor.size() == 0) return tensor;
  importer::require(data != nullptr, "its address is null, but its shape is {}", to_string(tensor.extents()));
  importer::require(reinterpret_cast<uintptr_t>(data) % bytes_of(dtype) == 0,
                    "its address is not a multiple of {}, the size of {}", bytes_of(dtype), name_of(dtype));
  return tensor;
}

Tensor allocate_on_card(int device_id, DType dtype, Extents extents) {
  importer::require(dtype != DType::kString, "strings cannot go to the GPU");
  const Tensor described(dtype, std::move(extents), nullptr, nullptr);
  const auto data = card_numbered(device_id).allocate(described.bytes());
  return {dtype, described.extents(), data.get(), data, Memory::kDevice};
}

void copy_with_card(int device_id, void* target, const void* source, size_t bytes) {
  card_numbered(device_id).copy(target, source, bytes);
}

size_t bytes_in_use_on_card(int device_id) { return card_numbered(device_id).bytes_in_use(); }

void copy_on_default_stream(int device_id, void* target, const void* source, size_t bytes) {
  const gpu::Card::Scope scope(card_numbered(device_id));
  gpu::copy_async(target, source, bytes, CU_STREAM_LEGACY);
}

void wait_for_default_stream(int device_id) {
  const gpu::Card::Scope scope(card_numbered(device_id));
  gpu::check(gpu::driver().cuStreamSynchronize(CU_STREAM_LEGACY), "waiting for the default stream");
}

}  // namespace glowplug
