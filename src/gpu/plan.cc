#include "gpu/plan.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "gpu/codegen/product_tactic.h"
#include "provider/memory_plan.h"

namespace glowplug::gpu {
namespace {

// A tensor map aligns its kernel's parameters to 64 bytes, and the driver copies their padding too.
constexpr size_t kWordsInAlignment = 8;

std::vector<uint64_t> tensor_map(const MappedMatrix& matrix, char* buffer, std::span<const int64_t> symbols) {
  constexpr int kElementBytes = 2;
  const auto value = [&](const Dim& dim) { return static_cast<cuuint64_t>(dim.evaluate(symbols)); };
  const std::array<cuuint64_t, 2> sizes = {value(matrix.columns), value(matrix.rows)};
  const cuuint64_t pitch = value(matrix.pitch) * kElementBytes;
  const std::array<cuuint32_t, 2> box = {kTileRowBytes / kElementBytes, static_cast<cuuint32_t>(matrix.box_rows)};
  const std::array<cuuint32_t, 2> steps = {1, 1};
  CUtensorMap map{};
  check(driver().cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 2,
                                        buffer + value(matrix.offset) * kElementBytes, sizes.data(), &pitch, box.data(),
                                        steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                                        CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
        "describing a matrix");
  return {std::begin(map.opaque), std::end(map.opaque)};
}

// Each region goes the opposite way to the last one that wrote what it reads.
std::vector<bool> choose_directions(const ir::Schedule& schedule) {
  std::vector<bool> backwards;
  std::vector<int> last_writer(schedule.buffers.size(), -1);
  for (const ir::Region& region : schedule.regions) {
    int producer = -1;
    for (const int buffer : region.buffers_read()) producer = std::max(producer, last_writer[buffer]);
    for (const int buffer : region.buffers_written()) last_writer[buffer] = static_cast<int>(backwards.size());
    backwards.push_back(producer >= 0 && !backwards[producer]);
  }
  return backwards;
}

// Has a kernel's blocks share out the packed weights of the `later` one.
void order_prefetch(Reporter& reporter, const LoadedKernel* later, int64_t blocks) {
  constexpr size_t kMostBytes = size_t{8} << 20;
  constexpr size_t kMostOfBlock = size_t{128} << 10;
  constexpr size_t kPiece = 2048;
  reporter.later_bytes = 0;
  for (size_t slot = 0; later != nullptr && blocks > 0 && slot < later->weights.size(); ++slot) {
    const auto* recipe = std::get_if<WeightRecipe>(&later->kernel.pointers[slot]);
    if (recipe == nullptr || recipe->form == WeightRecipe::Form::kAsStored) continue;
    const size_t bytes = std::min(later->weights[slot]->bytes, kMostBytes) / 16 * 16;
    reporter.later_weights = later->weights[slot]->data.get();
    reporter.later_bytes = bytes;
    reporter.later_bytes_of_block = std::min((bytes / blocks / kPiece + 1) * kPiece, kMostOfBlock);
  }
}

}  // namespace

ArenaLayout ArenaLayout::of(const Program& program, std::span<const int64_t> symbols) {
  const ir::Schedule& schedule = *program.schedule;
  MemoryPlan temporaries = plan_memory(schedule, symbols, !program.serial, program.branches.last_concurrent);
  ArenaLayout layout{std::move(temporaries.offsets), std::vector<size_t>(schedule.graph->inputs.size()),
                     std::vector<size_t>(schedule.graph->outputs.size()), temporaries.bytes};
  for (size_t i = 0; i < schedule.buffers.size(); ++i) {
    const ir::Buffer& buffer = schedule.buffers[i];
    if (buffer.port < 0) continue;
    layout.offsets[i] = (layout.bytes + kBufferAlignment - 1) / kBufferAlignment * kBufferAlignment;
    (buffer.role == ir::Buffer::Role::kInput ? layout.inputs : layout.outputs)[buffer.port] = layout.offsets[i];
    // Kernels reach narrow elements through whole words.
    layout.bytes = layout.offsets[i] + (bytes_of(buffer.dtype, buffer.size.evaluate(symbols)) + 3) / 4 * 4;
  }
  return layout;
}

Plan::Plan(const Program& program, std::span<const int64_t> symbols, ArenaLayout layout, char* arena, Reporter reporter)
    : program_(program), layout_(std::move(layout)), arena_(arena), is_profiled_(reporter.start_times != nullptr) {
  const std::vector<bool> backwards = choose_directions(*program.schedule);
  for (size_t i = 0; i < program.kernels.size(); ++i) {
    const LoadedKernel& loaded = program.kernels[i];
    const int64_t blocks = loaded.kernel.blocks.evaluate(symbols);
    if (blocks > INT32_MAX)
      fail(ErrorKind::kUnsupported, "{} needs {} blocks, over CUDA's limit", program.schedule->regions[i].summary(),
           blocks);
    std::vector<uint64_t> parameters;
    if (const auto& mapped = loaded.kernel.mapped; mapped && blocks > 0) {
      parameters = tensor_map(*mapped, arena + layout_.offsets[mapped->buffer], symbols);
    }
    reporter.kernel = i + 1;
    reporter.backwards = backwards[i] ? 1 : 0;
    order_prefetch(reporter, i + 1 < program.kernels.size() ? &program.kernels[i + 1] : nullptr, blocks);
    const auto words = std::bit_cast<std::array<uint64_t, sizeof reporter / sizeof(uint64_t)>>(reporter);
    parameters.append_range(words);
    for (size_t slot = 0; slot < loaded.weights.size(); ++slot) {
      const int* buffer = std::get_if<int>(&loaded.kernel.pointers[slot]);
      parameters.push_back(address_of(buffer ? arena + layout_.offsets[*buffer] : loaded.weights[slot]->data.get()));
    }
    for (const Dim& size : loaded.kernel.sizes) parameters.push_back(size.evaluate(symbols));
    const std::vector<float>& numbers = loaded.kernel.numbers;
    for (size_t at = 0; at < numbers.size(); at += 2) {
      parameters.push_back(
          std::bit_cast<uint64_t>(std::array{numbers[at], numbers[std::min(at + 1, numbers.size() - 1)]}));
    }
    parameters.resize((parameters.size() + kWordsInAlignment - 1) / kWordsInAlignment * kWordsInAlignment);
    launches_.push_back({&loaded, static_cast<unsigned>(blocks), std::move(parameters)});
  }
}

void Plan::launch(const Card& card, CUstream stream) {
  // A graph costs about as much to make as a few direct runs save.
  constexpr int kDirectCalls = 2;
  if (!graph_ && launches_.size() > 1 && !program_.serial && calls_++ >= kDirectCalls) capture(card, stream);
  if (graph_) return check(driver().cuGraphLaunch(graph_.get(), stream), "launching kernels");
  launch_in_order(stream);
}

void Plan::capture(const Card& card, CUstream stream) {
  check(driver().cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED), "capturing a graph");
  const auto end_capture = [&] {
    CUgraph recorded = nullptr;
    check(driver().cuStreamEndCapture(stream, &recorded), "capturing a graph");
    return card.own(recorded, driver().cuGraphDestroy);
  };
  try {
    // Kernels that run side by side cannot be told apart by their start times.
    if (program_.branches.prerequisites.empty() || is_profiled_) {
      launch_in_order(stream);
    } else {
      capture_branches(stream);
    }
  } catch (const Error&) {
    end_capture();
    throw;
  }
  CUgraphExec graph = nullptr;
  check(driver().cuGraphInstantiateWithFlags(&graph, end_capture().get(), 0), "making a graph");
  graph_ = card.own(graph, driver().cuGraphExecDestroy);
}

void Plan::launch_in_order(CUstream stream) {
  bool follows_kernel = false;
  for (Launch& launch : launches_) {
    if (launch.blocks > 0) launch_one(launch, std::exchange(follows_kernel, true), stream);
  }
}

void Plan::capture_branches(CUstream stream) {
  const auto follow = [&](std::vector<CUgraphNode>& nodes) {
    std::ranges::sort(nodes);
    nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
    check(driver().update_capture_dependencies(stream, nodes.data(), nodes.size(), CU_STREAM_SET_CAPTURE_DEPENDENCIES),
          "capturing a graph");
  };
  // A region with nothing to do ends where its prerequisites do.
  std::vector<std::vector<CUgraphNode>> ends(launches_.size());
  std::vector<CUgraphNode> all;
  for (size_t i = 0; i < launches_.size(); ++i) {
    for (const int earlier : program_.branches.prerequisites[i]) ends[i].append_range(ends[earlier]);
    follow(ends[i]);
    if (launches_[i].blocks == 0) continue;
    launch_one(launches_[i], !ends[i].empty(), stream);
    CUstreamCaptureStatus status{};
    const CUgraphNode* made = nullptr;
    size_t count = 0;
    check(driver().get_capture_info(stream, &status, nullptr, nullptr, &made, &count), "capturing a graph");
    ends[i].assign(made, made + count);
    all.append_range(ends[i]);
  }
  follow(all);  // or the capture would end with work that is not joined
}

void Plan::launch_one(Launch& launch, bool follows_kernel, CUstream stream) const {
  const Kernel& kernel = launch.kernel->kernel;
  std::array<CUlaunchAttribute, 2> attributes{};
  unsigned count = 0;
  if (program_.overlap && follows_kernel) {
    attributes[count].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attributes[count++].value.programmaticStreamSerializationAllowed = 1;
  }
  if (kernel.cluster > 1) {
    attributes[count].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    attributes[count++].value.clusterDim = {static_cast<unsigned>(kernel.cluster), 1, 1};
  }
  const auto threads = static_cast<unsigned>(kernel.threads);
  const auto shared_bytes = static_cast<unsigned>(kernel.shared_bytes);
  const CUlaunchConfig config{launch.blocks, 1, 1, threads, 1, 1, shared_bytes, stream, attributes.data(), count};
  void* parameters = launch.parameters.data();
  check(driver().cuLaunchKernelEx(&config, launch.kernel->function->handle, &parameters, nullptr),
        "launching a kernel");
}

}  // namespace glowplug::gpu
