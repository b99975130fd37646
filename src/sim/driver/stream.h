// Streams, events and graph capture. Work on the default stream runs within its call. Work on any other runs as late
// as it may, when something waits for it, so a missing dependency gives a wrong answer every time.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <vector>

namespace sylvite::sim {

struct Driver;
struct ThreadState;

using Work = std::function<void()>;
struct Event;
struct Graph {
  /// The order of capture is one valid order of them.
  std::vector<Work> nodes;
  /// Each launch records these. They complete along with the whole graph.
  std::vector<std::shared_ptr<Event>> events;
};
/// For each stream of a capture, how many of its nodes something depends on.
using CaptureProgress = std::map<uint64_t, uint64_t>;

struct Capture {
  uint64_t id = 0;
  uint64_t origin = 0; // A stream's id.
  const ThreadState *thread = nullptr;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  bool is_invalid = false, has_ended = false;
  Graph graph;
  CaptureProgress progress;
};

struct Stream {
  /// Runs queued work until `position` items have run. Their first fault becomes the result of the current call.
  void run_until(uint64_t position);
  void finish() { run_until(submitted()); }
  uint64_t submitted() const { return started + queue.size(); }

  uint64_t id = 0, context = 0;
  unsigned flags = 0;
  std::deque<Work> queue;
  uint64_t started = 0;
  std::shared_ptr<Capture> capture;
  CaptureProgress captured;
};

struct Event {
  uint64_t context = 0;
  std::shared_ptr<Stream> stream; // Null if there is nothing to wait for.
  uint64_t position = 0;
  std::shared_ptr<Capture> capture;
  CaptureProgress captured;
};

/// Null for the default stream.
std::shared_ptr<Stream> find_stream(Driver &state, CUstream handle);
bool is_capturing(Driver &state, CUstream handle);
void submit(Driver &state, CUstream handle, Work work);
/// Makes the event follow the work that the stream has now.
void record(Driver &state, Event &event, CUstream handle);
void finish_all_streams(Driver &state);
void finish_context(Driver &state, uint64_t context);

/// Fails, and spoils the capture, if one forbids calls such as cuMemAlloc on this thread.
void refuse_during_capture(Driver &state, const char *what);
[[noreturn]] void invalidate(Capture &capture, CUresult code, const char *what);

} // namespace sylvite::sim
