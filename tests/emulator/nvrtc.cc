// Stands in for libnvrtc. The host's compiler builds the kernel, and the "cubin" is the path of that shared object.
#include <fcntl.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <sstream>

#pragma GCC visibility push(default)
#include <nvrtc.h>
#pragma GCC visibility pop

#include "emulator/process.h"

struct _nvrtcProgram {  // NOLINT(bugprone-reserved-identifier): nvrtc.h names it.
  std::string source;
  std::map<std::string, std::string> headers;
  std::string log;
  std::string image;
};

namespace glowplug::emulator {
namespace {

namespace fs = std::filesystem;

std::string read_file(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

// Pastes in each header once, so that one text decides the result. Those in device/ replace their namesakes.
void expand(const _nvrtcProgram& program, const std::string& name, const std::string& text, std::set<std::string>& seen,
            std::string& whole) {
  const std::string directive = "#include \"";
  const auto mark = [&](int line) { whole += "#line " + std::to_string(line) + " \"" + name + "\"\n"; };
  mark(1);
  std::istringstream lines(text);
  int number = 1;
  for (std::string line; std::getline(lines, line); ++number) {
    if (!line.starts_with(directive)) {
      whole += line + "\n";
      continue;
    }
    const std::string header = line.substr(directive.size(), line.find('"', directive.size()) - directive.size());
    const fs::path stand_in = fs::path(GLOWPLUG_DEVICE_DIR) / header;
    if (seen.insert(header).second) {
      expand(program, header, fs::exists(stand_in) ? read_file(stand_in) : program.headers.at(header), seen, whole);
    }
    mark(number + 1);
  }
}

std::string host_source(const _nvrtcProgram& program, const std::string& arch) {
  std::string whole;
  std::set<std::string> seen;
  expand(program, "start", "#include \"prelude.h\"", seen, whole);
  expand(program, "kernel.cu", program.source, seen, whole);
  whole += "extern \"C\" [[gnu::visibility(\"default\")]] const auto region_entry = EntryOf<region>::kEntry;\n";
  // Otherwise all architectures share one object.
  return whole.contains("__CUDA_ARCH__") ? "#define __CUDA_ARCH__ " + arch + "0\n" + whole : whole;
}

std::string optimization_flag() {
  const char* level = std::getenv("GLOWPLUG_EMULATOR_OPTIMIZE");
  return std::string("-O") + (level != nullptr ? level : "0");
}

bool compile(_nvrtcProgram& program, const std::string& arch) {
  const char* refused = std::getenv("GLOWPLUG_EMULATOR_REFUSE");
  if (refused != nullptr && program.source.contains(refused)) {
    program.log = std::string("the source holds ") + refused;
    return false;
  }
  std::vector<std::string> command = {GLOWPLUG_HOST_COMPILER,
                                      optimization_flag(),
                                      "-std=c++17",
                                      "-w",
                                      "-g1",
                                      "-pipe",
                                      "-shared",
                                      "-fPIC",
                                      "-fvisibility=hidden",
                                      "-fno-exceptions",
                                      "-fno-strict-aliasing",
                                      "-ftrivial-auto-var-init=pattern",
                                      "-fsanitize=alignment,bounds",
                                      "-fsanitize-undefined-trap-on-error",
                                      "-nostdlib"};
  const std::string source = host_source(program, arch);
  std::string key = source;
  for (const std::string& word : command) key += word;
  const std::string stem = GLOWPLUG_KERNEL_CACHE "/" + std::to_string(std::hash<std::string>{}(key));
  program.image = stem + ".so";
  if (fs::exists(program.image)) return true;

  // Other threads and processes may be building the same kernel.
  const std::string draft = stem + "." + std::to_string(gettid());
  fs::create_directories(GLOWPLUG_KERNEL_CACHE);
  std::ofstream(draft + ".cc") << source;
  std::ofstream(stem + ".cu") << program.source;
  command.insert(command.end(), {draft + ".cc", "-o", draft + ".so"});
  const int log = open((draft + ".log").c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR);
  const bool built = run_process(command, log);
  close(log);
  if (built) fs::rename(draft + ".so", program.image);
  program.log = "kernel.cu is " + stem + ".cu\n" + read_file(draft + ".log");
  for (const char* ending : {".cc", ".log"}) fs::remove(draft + ending);
  return built;
}

nvrtcResult size_of(const std::string& text, size_t* size) {
  *size = text.size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult copy_out(const std::string& text, char* target) {
  std::copy_n(text.c_str(), text.size() + 1, target);
  return NVRTC_SUCCESS;
}

}  // namespace
}  // namespace glowplug::emulator

using namespace glowplug::emulator;

// No release has this version, and it changes with all else that decides a kernel, so no cache keyed by it is stale.
nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = 13;
  size_t hash = std::hash<std::string>{}(GLOWPLUG_KERNEL_CACHE + optimization_flag());
  for (const auto& header : fs::directory_iterator(GLOWPLUG_DEVICE_DIR)) {
    hash ^= std::hash<std::string>{}(read_file(header));
  }
  *minor = 1000 + static_cast<int>(hash % 1000000000);
  return NVRTC_SUCCESS;
}

const char* nvrtcGetErrorString(nvrtcResult result) {
  return result == NVRTC_ERROR_COMPILATION ? "the host's compiler failed" : "no architecture was given";
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* /*name*/, int header_count,
                               const char* const* texts, const char* const* names) {
  *program = new _nvrtcProgram{source};
  for (int i = 0; i < header_count; ++i) (*program)->headers.emplace(names[i], texts[i]);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  *program = nullptr;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int option_count, const char* const* options) {
  for (int i = 0; i < option_count; ++i) {
    const std::string option = options[i];
    if (!option.starts_with("-arch=")) continue;
    const std::string arch = std::to_string(std::stoi(option.substr(option.find('_') + 1)));
    return compile(*program, arch) ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
  }
  return NVRTC_ERROR_INVALID_OPTION;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) { return size_of(program->log, size); }
nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) { return copy_out(program->log, log); }
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) { return size_of(program->image, size); }
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* image) { return copy_out(program->image, image); }
nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, size_t* size) { return size_of(program->image, size); }
nvrtcResult nvrtcGetPTX(nvrtcProgram program, char* image) { return copy_out(program->image, image); }
