#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "core/tensor.h"
#include "cpu/pages.h"

namespace glowplug::cpu {

// The memory of one call.
struct Workspace {
  Pages arena;
  std::vector<std::byte*> buffers;
  std::vector<Tensor> strings;  // temporaries that need constructing
};

// Keeps workspaces between calls: as many as have ever run at once, each as large as it has needed to be.
class WorkspacePool {
 public:
  struct Return {
    WorkspacePool* pool;
    void operator()(Workspace* workspace) const;
  };
  using Lease = std::unique_ptr<Workspace, Return>;

  Lease lease(size_t arena_bytes);
  void trim();

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<Workspace>> idle_;
};

}  // namespace glowplug::cpu
