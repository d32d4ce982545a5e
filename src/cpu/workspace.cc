#include "cpu/workspace.h"

namespace glowplug::cpu {

WorkspacePool::Lease WorkspacePool::lease(size_t arena_bytes) {
  Lease workspace(nullptr, {this});
  {
    const std::lock_guard lock(mutex_);
    if (idle_.empty()) idle_.push_back(std::make_unique<Workspace>());
    workspace.reset(idle_.back().release());
    idle_.pop_back();
  }
  if (workspace->arena.bytes() < arena_bytes) {
    workspace->arena = {};
    // Sizes that creep up, as a decoder's do, should not map anew on every call. Untouched pages cost nothing.
    workspace->arena = Pages(arena_bytes + arena_bytes / 4);
  }
  return workspace;
}

void WorkspacePool::trim() {
  const std::lock_guard lock(mutex_);
  idle_.clear();
}

void WorkspacePool::Return::operator()(Workspace* workspace) const {
  workspace->strings.clear();
  const std::lock_guard lock(pool->mutex_);
  pool->idle_.emplace_back(workspace);
}

}  // namespace glowplug::cpu
