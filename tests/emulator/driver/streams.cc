// Streams, events and graphs.
#include <algorithm>
#include <chrono>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "emulator/driver/driver.h"

struct CUgraphNode_st {
  size_t position;
  std::vector<CUgraphNode> dependencies;
};
struct CUgraph_st {
  std::vector<glowplug::emulator::Work> work;
  std::deque<CUgraphNode_st> nodes;  // beside `work`, in a capture
  std::vector<CUgraphNode> last_nodes;
};
struct CUgraphExec_st : CUgraph_st {};
struct CUstream_st {
  CUgraph_st pending;
  std::unique_ptr<CUgraph_st> capture;
};
struct CUevent_st {
  using Time = std::optional<std::chrono::steady_clock::time_point>;
  std::shared_ptr<Time> reached = std::make_shared<Time>();
};

namespace glowplug::emulator {
namespace {

// Never destroyed, as a program's own static objects may use streams last.
auto& created_streams = *new std::map<CUstream, std::unique_ptr<CUstream_st>>;
auto& thread_streams = *new std::map<std::thread::id, CUstream_st>;
auto& legacy_stream = *new CUstream_st;

CUstream_st& resolve(CUstream stream) {
  if (stream == CU_STREAM_LEGACY) return legacy_stream;
  return stream == CU_STREAM_PER_THREAD ? thread_streams[std::this_thread::get_id()] : *created_streams.at(stream);
}

void run_pending(CUstream_st& stream) {
  if (stream.pending.work.empty()) return;
  open_device_memory(true);
  for (const Work& work : std::exchange(stream.pending.work, {})) work();
  open_device_memory(false);
}

}  // namespace

void enqueue(CUstream stream, Work work) {
  CUstream_st& queue = resolve(stream);
  CUgraph_st& graph = queue.capture ? *queue.capture : queue.pending;
  if (queue.capture)
    graph.last_nodes = {&graph.nodes.emplace_back(CUgraphNode_st{graph.work.size(), graph.last_nodes})};
  graph.work.push_back(std::move(work));
}

bool is_capturing(CUstream stream) { return resolve(stream).capture != nullptr; }

void finish(CUstream stream) { run_pending(resolve(stream)); }

void finish_all_streams() {
  run_pending(legacy_stream);
  for (const auto& [handle, stream] : created_streams) run_pending(*stream);
  for (auto& [thread, stream] : thread_streams) run_pending(stream);
}

}  // namespace glowplug::emulator

using namespace glowplug::emulator;

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) {
  GLOWPLUG_ENTER_CONTEXT();
  *stream = new CUstream_st;
  created_streams[*stream].reset(*stream);
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
  GLOWPLUG_ENTER_CONTEXT();
  finish(stream);
  created_streams.erase(stream);
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  GLOWPLUG_ENTER_CONTEXT();
  if (is_capturing(stream)) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  finish(stream);
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode /*mode*/) {
  GLOWPLUG_ENTER_CONTEXT();
  if (is_capturing(stream)) return CUDA_ERROR_ILLEGAL_STATE;
  resolve(stream).capture = std::make_unique<CUgraph_st>();
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  GLOWPLUG_ENTER_CONTEXT();
  *graph = resolve(stream).capture.release();
  return *graph != nullptr ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_STATE;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long /*flags*/) {
  GLOWPLUG_ENTER_CONTEXT();
  // The latest node that is ready goes first, so that a missing edge shows.
  *executable = new CUgraphExec_st;
  std::vector<bool> done(graph->nodes.size());
  const auto is_done = [&](CUgraphNode node) -> bool { return done[node->position]; };
  while ((*executable)->work.size() < done.size()) {
    const auto next = std::find_if(graph->nodes.rbegin(), graph->nodes.rend(), [&](CUgraphNode_st& node) {
      return !is_done(&node) && std::ranges::all_of(node.dependencies, is_done);
    });
    done[next->position] = true;
    (*executable)->work.push_back(graph->work[next->position]);
  }
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  GLOWPLUG_ENTER_CONTEXT();
  for (const Work& work : executable->work) enqueue(stream, work);
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
  delete graph;
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  delete executable;
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  GLOWPLUG_ENTER_CONTEXT();
  *event = new CUevent_st;
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
  delete event;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  GLOWPLUG_ENTER_CONTEXT();
  *event = {};
  enqueue(stream, [reached = event->reached] { *reached = std::chrono::steady_clock::now(); });
  return CUDA_SUCCESS;
}

// These are the versions that every driver of CUDA 12 has.
#undef cuStreamUpdateCaptureDependencies
extern "C"
    [[gnu::visibility("default")]] CUresult cuStreamUpdateCaptureDependencies(CUstream stream, CUgraphNode* nodes,
                                                                              size_t count, unsigned flags) {
  GLOWPLUG_ENTER_CONTEXT();
  if (!is_capturing(stream)) return CUDA_ERROR_ILLEGAL_STATE;
  if (flags != CU_STREAM_SET_CAPTURE_DEPENDENCIES) return CUDA_ERROR_NOT_SUPPORTED;
  resolve(stream).capture->last_nodes.assign(nodes, nodes + count);
  return CUDA_SUCCESS;
}

extern "C" [[gnu::visibility("default")]] CUresult cuStreamGetCaptureInfo_v2(CUstream stream,
                                                                             CUstreamCaptureStatus* status,
                                                                             cuuint64_t* /*id*/, CUgraph* /*graph*/,
                                                                             const CUgraphNode** nodes, size_t* count) {
  GLOWPLUG_ENTER_CONTEXT();
  *status = is_capturing(stream) ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  if (!is_capturing(stream)) return CUDA_SUCCESS;
  *nodes = resolve(stream).capture->last_nodes.data();
  *count = resolve(stream).capture->last_nodes.size();
  return CUDA_SUCCESS;
}

#undef cuEventElapsedTime
extern "C" [[gnu::visibility("default")]] CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  GLOWPLUG_ENTER_CONTEXT();
  if (!*start->reached || !*end->reached) return CUDA_ERROR_NOT_READY;
  *milliseconds = std::chrono::duration<float, std::milli>(**end->reached - **start->reached).count();
  return CUDA_SUCCESS;
}
