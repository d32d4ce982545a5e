#pragma once

#include "core/tensor.h"

// Tensors that pass between a session and its caller's own code.
namespace glowplug {

// From a number of TensorProto.DataType.
DType foreign_dtype(int64_t element_type);

// A view of a caller's numbers. Throws if the type (a number of TensorProto.DataType), shape or address cannot be
// right.
Tensor borrow_foreign(int64_t element_type, Extents extents, const void* data, Memory memory,
                      std::shared_ptr<const void> owner = nullptr);

Tensor allocate_on_card(int device_id, DType dtype, Extents extents);
// Either side may be host memory or that card's. Returns when the copy is complete.
void copy_with_card(int device_id, void* target, const void* source, size_t bytes);
size_t bytes_in_use_on_card(int device_id);  // by every process
// Only queues the copy, behind the work that wait_for_default_stream waits for.
void copy_on_default_stream(int device_id, void* target, const void* source, size_t bytes);
// Waits for the work on CUDA's legacy default stream, where PyTorch and CuPy run unless told otherwise.
void wait_for_default_stream(int device_id);

}  // namespace glowplug
