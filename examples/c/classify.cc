// Usage: classify_cpp classifier.onnxtxt
#include <cstdio>
#include <glowplug/glowplug.hpp>

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::fprintf(stderr, "usage: %s classifier.onnxtxt\n", argv[0]);
    return 2;
  }
  const auto session = glowplug::Session::from_file(argv[1], {{"device", "auto"}});
  const std::vector<float> points{2, 0, 0, 1};
  const glowplug::Result result = session.run({{"points", points, {2, 2}}});
  for (auto rest = result.values<float>(0); !rest.empty(); rest = rest.subspan(3)) {
    std::printf("%.3f %.3f %.3f\n", rest[0], rest[1], rest[2]);
  }
} catch (const glowplug::Exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
