#pragma once

#include "core/dtype.h"
#include "cpu/loops/tile.h"
#include "ir/element_op.h"

// Elementwise loops. In a tile a sub-byte element fills a byte, and a string is a pointer to one.
namespace glowplug::cpu {

int64_t tile_bytes_of(DType type);
inline bool is_sub_byte(DType type) { return type != DType::kString && bits_of(type) < 8; }

// The type in which arithmetic on `type` is done, which holds all its values: bool, int32, int64, uint64, float or
// double. Strings stay strings.
DType working_type(DType type);

// From any type to its working type, or from a working type to any number.
ElementLoop cast_loop(DType from, DType to);
ElementLoop scalar_cast_loop(DType from, DType to);

// For operands of a working type, or of any type for select. Null if the operation is not defined on the type.
ElementLoop scalar_loop(ir::ElementOp op, DType type);

// Null where there is only a scalar loop.
ElementLoop vector_loop(ir::ElementOp op, DType type);

// x * sigmoid(x) in fp32.
ElementLoop swish_loop();

// The instruction set that the vector loops use on this processor.
const char* vector_target_name();

// The vector loop if there is one, or else the scalar loop.
ElementLoop element_loop(ir::ElementOp op, DType type);

// Moves elements of 1, 2, 4 or 8 bytes.
void copy_grid(const Grid& from, const Grid& to, int64_t rows, int64_t columns, int64_t element_bytes);

}  // namespace glowplug::cpu
