#pragma once

#include <memory>

#include "cpu/thread_pool.h"
#include "cpu/weight_store.h"
#include "cpu/workspace.h"
#include "provider/provider.h"

namespace glowplug::cpu {

// What a provider's engines share. It outlives them.
struct Resources {
  ThreadPool pool;
  WeightStore weights;
  WorkspacePool workspaces;
  bool always_bands = false;
};

std::unique_ptr<Engine> make_engine(ir::Schedule schedule, std::span<const int64_t> example_symbols,
                                    Resources& resources);

}  // namespace glowplug::cpu
