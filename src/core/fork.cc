#include "core/fork.h"

#include <pthread.h>

namespace glowplug {

int fork_generation() {
  static int generation = 0;  // written only while the child has one thread
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++generation; });
  return generation;
}

}  // namespace glowplug
