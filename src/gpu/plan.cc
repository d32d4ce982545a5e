#include "gpu/plan.h"

#include <array>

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

}  // namespace

ArenaLayout ArenaLayout::of(const Program& program, std::span<const int64_t> symbols) {
  const ir::Schedule& schedule = *program.schedule;
  MemoryPlan temporaries = plan_memory(schedule, symbols, !program.serial);
  ArenaLayout layout{std::move(temporaries.offsets), std::vector<size_t>(schedule.graph->inputs.size()),
                     std::vector<size_t>(schedule.graph->outputs.size()), temporaries.bytes};
  for (size_t i = 0; i < schedule.buffers.size(); ++i) {
    const ir::Buffer& buffer = schedule.buffers[i];
    if (buffer.port < 0) continue;
    layout.offsets[i] = (layout.bytes + kBufferAlignment - 1) / kBufferAlignment * kBufferAlignment;
    (buffer.role == ir::Buffer::Role::kInput ? layout.inputs : layout.outputs)[buffer.port] = layout.offsets[i];
    layout.bytes = layout.offsets[i] + bytes_of(buffer.dtype, buffer.size.evaluate(symbols));
  }
  return layout;
}

Plan::Plan(const Program& program, std::span<const int64_t> symbols, ArenaLayout layout, char* arena,
           Reporting reporting)
    : program_(program), layout_(std::move(layout)) {
  for (size_t i = 0; i < program.kernels.size(); ++i) {
    const LoadedKernel& loaded = program.kernels[i];
    const int64_t blocks = loaded.kernel.blocks.evaluate(symbols);
    if (blocks == 0) continue;
    if (blocks > INT32_MAX)
      fail(ErrorKind::kUnsupported, "{} needs {} blocks, over CUDA's limit", program.schedule->regions[i].summary(),
           blocks);
    std::vector<uint64_t> parameters;
    if (const auto& mapped = loaded.kernel.mapped) {
      parameters = tensor_map(*mapped, arena + layout_.offsets[mapped->buffer], symbols);
    }
    parameters.insert(parameters.end(), {address_of(reporting.status), address_of(reporting.start_times), i + 1});
    for (size_t slot = 0; slot < loaded.weights.size(); ++slot) {
      const int* buffer = std::get_if<int>(&loaded.kernel.pointers[slot]);
      parameters.push_back(address_of(buffer ? arena + layout_.offsets[*buffer] : loaded.weights[slot]->data.get()));
    }
    for (const Dim& size : loaded.kernel.sizes) parameters.push_back(size.evaluate(symbols));
    parameters.resize((parameters.size() + kWordsInAlignment - 1) / kWordsInAlignment * kWordsInAlignment);
    launches_.push_back({&loaded, static_cast<unsigned>(blocks), std::move(parameters)});
  }
}

void Plan::launch(const Card& card, CUstream stream) {
  // A graph costs about as much to make as a few direct runs save.
  constexpr int kDirectCalls = 2;
  if (!graph_ && launches_.size() > 1 && !program_.serial && calls_++ >= kDirectCalls) capture(card, stream);
  check(graph_ ? driver().cuGraphLaunch(graph_.get(), stream) : launch_each(stream), "launching kernels");
}

void Plan::capture(const Card& card, CUstream stream) {
  check(driver().cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED), "capturing a graph");
  const CUresult launched = launch_each(stream);
  CUgraph recorded = nullptr;
  check(driver().cuStreamEndCapture(stream, &recorded), "capturing a graph");
  const Owned<CUgraph> owner = card.own(recorded, driver().cuGraphDestroy);
  check(launched, "capturing a graph");
  CUgraphExec graph = nullptr;
  check(driver().cuGraphInstantiateWithFlags(&graph, recorded, 0), "making a graph");
  graph_ = card.own(graph, driver().cuGraphExecDestroy);
}

CUresult Plan::launch_each(CUstream stream) {
  for (Launch& launch : launches_) {
    const Kernel& kernel = launch.kernel->kernel;
    std::array<CUlaunchAttribute, 2> attributes{};
    unsigned count = 0;
    if (program_.overlap && &launch != launches_.data()) {
      attributes[count].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
      attributes[count++].value.programmaticStreamSerializationAllowed = 1;
    }
    if (kernel.cluster > 1) {
      attributes[count].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
      attributes[count++].value.clusterDim = {static_cast<unsigned>(kernel.cluster), 1, 1};
    }
    const CUlaunchConfig config{launch.blocks,
                                1,
                                1,
                                static_cast<unsigned>(kernel.threads),
                                1,
                                1,
                                static_cast<unsigned>(kernel.shared_bytes),
                                stream,
                                attributes.data(),
                                count};
    void* parameters = launch.parameters.data();
    const CUresult result = driver().cuLaunchKernelEx(&config, launch.kernel->function->handle, &parameters, nullptr);
    if (result != CUDA_SUCCESS) return result;
  }
  return CUDA_SUCCESS;
}

}  // namespace glowplug::gpu
