#pragma once

#include "core/tensor.h"

namespace glowplug {

// An owner for tensors that lie in a read-only mapping of a file, which `mapping` keeps alive.
std::shared_ptr<const void> mapped_owner(std::shared_ptr<const void> mapping);

// Stops a tensor with such an owner from counting as the process's memory until it is next read. Does nothing to
// others.
void release_mapped_pages(const Tensor& tensor);

}  // namespace glowplug
