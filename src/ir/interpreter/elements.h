#pragma once

#include <span>
#include <vector>

#include "core/tensor.h"

// How the interpreter reads, writes and walks tensors.
namespace glowplug::ir::interpreter {

// Holds every integer type exactly, uint64 included. Floats are computed as double.
using Integer = __int128;

// Runs of elements from `first` on. Floats narrower than fp64 are rounded to fp32 on their way to memory.
void read(const Tensor& tensor, int64_t first, std::span<double> values);
void read(const Tensor& tensor, int64_t first, std::span<Integer> values);
void write(const Tensor& tensor, int64_t first, std::span<const double> values);
void write(const Tensor& tensor, int64_t first, std::span<const Integer> values);

void cast(const Tensor& source, const Tensor& target);
// Of any type, strings included.
void copy_element(const Tensor& source, int64_t from, const Tensor& target, int64_t to);

template <class T>
std::vector<T> read_all(const Tensor& tensor) {
  std::vector<T> values(tensor.size());
  read(tensor, 0, values);
  return values;
}

Extents strides_of(const Extents& extents);
int64_t offset_of(const Extents& index, const Extents& strides);

// Calls visit(index) for every index, in row-major order.
template <class Visit>
void for_each_index(const Extents& extents, Visit visit) {
  Extents index(extents.size(), 0);
  for (int64_t left = element_count(extents); left > 0; --left) {
    visit(index);
    for (size_t axis = index.size(); axis-- > 0 && ++index[axis] == extents[axis];) index[axis] = 0;
  }
}

}  // namespace glowplug::ir::interpreter
