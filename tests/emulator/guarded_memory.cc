#include "emulator/guarded_memory.h"

#include <sys/mman.h>

#include <cstdint>

namespace glowplug::emulator {
namespace {

constexpr size_t kPageBytes = 4096;
constexpr size_t kGuardBytes = 16 * kPageBytes;

size_t round_up(size_t bytes, size_t multiple) { return (bytes + multiple - 1) / multiple * multiple; }
char* first_page(char* memory) { return memory - reinterpret_cast<uintptr_t>(memory) % kPageBytes; }

}  // namespace

char* allocate_guarded(size_t bytes, size_t alignment) {
  const size_t usable = round_up(bytes, kPageBytes);
  void* mapping = mmap(nullptr, usable + 2 * kGuardBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  char* first = static_cast<char*>(mapping) + kGuardBytes;
  return mprotect(first, usable, PROT_READ | PROT_WRITE) == 0 ? first + usable - round_up(bytes, alignment) : nullptr;
}

void free_guarded(char* memory, size_t bytes) {
  munmap(first_page(memory) - kGuardBytes, round_up(bytes, kPageBytes) + 2 * kGuardBytes);
}

void set_accessible(char* memory, size_t bytes, bool accessible) {
  mprotect(first_page(memory), round_up(bytes, kPageBytes), accessible ? PROT_READ | PROT_WRITE : PROT_NONE);
}

}  // namespace glowplug::emulator
