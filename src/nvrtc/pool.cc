#include "nvrtc/pool.h"

namespace glowplug::nvrtc {
namespace {

struct Release {
  void operator()(std::counting_semaphore<>* semaphore) const { semaphore->release(); }
};
using Permit = std::unique_ptr<std::counting_semaphore<>, Release>;

}  // namespace

std::string Pool::compile(const Library& library, const Request& request) {
  const Permit permit(in_process_.try_acquire() ? &in_process_ : nullptr);
  if (!permit) {
    if (std::optional<std::string> image = compile_in_helper(library, request)) return std::move(*image);
  }
  // After a helper has failed, this gives the kernel or the reason.
  return library.compile(request);
}

std::optional<std::string> Pool::compile_in_helper(const Library& library, const Request& request) {
  helpers_.acquire();
  const Permit permit(&helpers_);
  std::unique_ptr<Helper> helper;
  std::unique_lock lock(mutex_);
  if (!idle_.empty()) {
    helper = std::move(idle_.back());
    idle_.pop_back();
  }
  lock.unlock();
  if (!helper) helper = std::make_unique<Helper>(library);
  std::optional<std::string> image = helper->compile(request);
  if (!image) return {};
  lock.lock();
  idle_.push_back(std::move(helper));
  return image;
}

}  // namespace glowplug::nvrtc
