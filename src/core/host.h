#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace glowplug {

std::string processor_name();

// The physical cores in the affinity mask, or the container's quota if that is less.
int usable_cores();
// The same, counting each of a core's hardware threads. They share its multipliers, but speed up other work.
int usable_threads();

// The tightest CPU quota on the process's control group and its ancestors, in cores, rounded up.
// `root` stands for "/".
std::optional<int> cgroup_quota(const std::filesystem::path& root);

}  // namespace glowplug
