#pragma once

#include <deque>
#include <functional>
#include <vector>

namespace glowplug::emulator {

// Runs many flows of control on one host thread. Each runs until it waits or ends.
class Fibers {
 public:
  using WaitList = std::vector<int>;

  // Runs body(0) to body(count - 1). Whenever all that are left wait, it calls `idle`, which must wake one or abort.
  // `resume` is called each time before a fiber runs.
  void run(int count, bool backwards, const std::function<void(int)>& body, const std::function<void(int)>& resume,
           const std::function<void()>& idle);

  void wait(WaitList& list);
  // The woken run before all others. So one warp gets as far ahead as it can, which shows a missing barrier.
  void wake(WaitList& list);

 private:
  struct Fiber {
    char* stack = nullptr;
    void* stack_pointer = nullptr;
    bool finished = false;
  };

  static void start(Fibers* self);
  void give_stack(Fiber& fiber);

  const std::function<void(int)>* body_ = nullptr;
  std::vector<Fiber> fibers_;
  std::deque<int> ready_;
  std::vector<char*> spare_stacks_;
  void* scheduler_stack_pointer_ = nullptr;
  int current_ = 0;
};

}  // namespace glowplug::emulator
