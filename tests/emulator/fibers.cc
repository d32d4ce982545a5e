#include "emulator/fibers.h"

#include <cstdint>

#include "emulator/guarded_memory.h"

// swapcontext makes a system call each time, and a product switches millions of times. `argument` reaches a new
// fiber's function.
extern "C" void glowplug_switch_stack(void* argument, void** save, void* restore);
asm(R"(
  .pushsection .text
  .hidden glowplug_switch_stack
  .globl glowplug_switch_stack
glowplug_switch_stack:
  .irp name, rbx, rbp, r12, r13, r14, r15
  push %\name
  .endr
  mov %rsp, (%rsi)
  mov %rdx, %rsp
  .irp name, r15, r14, r13, r12, rbp, rbx
  pop %\name
  .endr
  ret
  .popsection
)");

namespace glowplug::emulator {
namespace {

constexpr size_t kStackBytes = size_t{256} << 10;
constexpr int kSavedRegisters = 6;

}  // namespace

void Fibers::start(Fibers* self) {
  (*self->body_)(self->current_);
  Fiber& fiber = self->fibers_[self->current_];
  fiber.finished = true;
  glowplug_switch_stack(nullptr, &fiber.stack_pointer, self->scheduler_stack_pointer_);
}

void Fibers::give_stack(Fiber& fiber) {
  if (spare_stacks_.empty()) spare_stacks_.push_back(allocate_guarded(kStackBytes, 16));
  fiber.stack = spare_stacks_.back();
  spare_stacks_.pop_back();
  // As if `start` had been called from nowhere, and had then been switched away from.
  auto* top = reinterpret_cast<uintptr_t*>(fiber.stack + kStackBytes);
  *--top = 0;
  *--top = reinterpret_cast<uintptr_t>(&start);
  fiber.stack_pointer = top - kSavedRegisters;
}

void Fibers::run(int count, bool backwards, const std::function<void(int)>& body,
                 const std::function<void(int)>& resume, const std::function<void()>& idle) {
  body_ = &body;
  fibers_.assign(count, {});
  for (int i = 0; i < count; ++i) ready_.push_back(backwards ? count - 1 - i : i);
  for (int left = count; left > 0;) {
    while (ready_.empty()) idle();
    current_ = ready_.front();
    ready_.pop_front();
    Fiber& fiber = fibers_[current_];
    if (fiber.stack == nullptr) give_stack(fiber);
    resume(current_);
    glowplug_switch_stack(this, &scheduler_stack_pointer_, fiber.stack_pointer);
    if (fiber.finished) {
      spare_stacks_.push_back(fiber.stack);
      --left;
    }
  }
}

void Fibers::wait(WaitList& list) {
  list.push_back(current_);
  glowplug_switch_stack(nullptr, &fibers_[current_].stack_pointer, scheduler_stack_pointer_);
}

void Fibers::wake(WaitList& list) {
  for (; !list.empty(); list.pop_back()) ready_.push_front(list.back());
}

}  // namespace glowplug::emulator
