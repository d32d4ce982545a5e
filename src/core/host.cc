#include "core/host.h"

#include <fmt/format.h>
#include <sched.h>

#include <algorithm>
#include <fstream>
#include <set>
#include <sstream>
#include <thread>

namespace glowplug {
namespace {

namespace fs = std::filesystem;

std::string first_line(const fs::path& path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  return line;
}

// Version 2 has "max" or a quota, then the period, in one file. Version 1 has two files, and -1 for no limit.
std::optional<int> quota_in(const fs::path& group, bool version_two) {
  std::istringstream text(version_two
                              ? first_line(group / "cpu.max")
                              : first_line(group / "cpu.cfs_quota_us") + " " + first_line(group / "cpu.cfs_period_us"));
  int64_t quota = 0;
  int64_t period = 0;
  if (!(text >> quota >> period) || quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>((quota + period - 1) / period);
}

int in_affinity_mask(bool counts_siblings) {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) != 0) return static_cast<int>(std::thread::hardware_concurrency());
  if (counts_siblings) return CPU_COUNT(&mask);
  std::set<std::string> cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &mask)) continue;
    const std::string siblings =
        first_line(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu));
    cores.insert(siblings.empty() ? std::to_string(cpu) : siblings);
  }
  return static_cast<int>(cores.size());
}

int within_quota(int count) { return std::max(1, std::min(count, cgroup_quota("/").value_or(count))); }

}  // namespace

std::string processor_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "CPU";
}

std::optional<int> cgroup_quota(const fs::path& root) {
  std::optional<int> tightest;
  std::ifstream memberships(root / "proc/self/cgroup");
  std::string hierarchy;
  std::string controllers;
  std::string path;
  while (std::getline(memberships, hierarchy, ':') && std::getline(memberships, controllers, ':') &&
         std::getline(memberships, path)) {
    const bool version_two = controllers.empty();
    if (!version_two && !("," + controllers + ",").contains(",cpu,")) continue;
    fs::path group = root / (version_two ? "sys/fs/cgroup" : "sys/fs/cgroup/cpu");
    const auto tighten = [&] {
      if (const auto quota = quota_in(group, version_two)) tightest = std::min(*quota, tightest.value_or(*quota));
    };
    tighten();
    for (const fs::path& part : fs::path(path).relative_path()) {
      group /= part;
      tighten();
    }
  }
  return tightest;
}

int usable_cores() { return within_quota(in_affinity_mask(false)); }

int usable_threads() { return within_quota(in_affinity_mask(true)); }

}  // namespace glowplug
