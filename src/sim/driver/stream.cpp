#include "sim/driver/stream.h"

#include "sim/driver/driver.h"

#include <algorithm>

namespace sylvite::sim {

namespace {

constexpr size_t max_queued = 1024;

/// The default stream comes after all earlier work of its context's blocking streams.
void enter_default_stream(Driver &state) {
  const uint64_t context = state.context().id;
  for (const auto &[handle, stream] : state.streams.objects) {
    if (stream->context != context || (stream->flags & CU_STREAM_NON_BLOCKING) != 0) {
      continue;
    }
    if (stream->capture) {
      invalidate(*stream->capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "using the default stream");
    }
    stream->finish();
  }
}

} // namespace

void Stream::run_until(uint64_t position) {
  while (started < position) {
    const Work work = std::move(queue.front());
    queue.pop_front();
    started++;
    try {
      work();
    } catch (const Error &error) {
      std::optional<Error> &fault = driver().thread().deferred_fault;
      fault = fault.value_or(error);
    }
  }
}

std::shared_ptr<Stream> find_stream(Driver &state, CUstream handle) {
  if (!handle || handle == CU_STREAM_LEGACY) {
    state.context();
    return nullptr;
  }
  if (handle == CU_STREAM_PER_THREAD) {
    const uint64_t context = state.context().id;
    CUstream &own = state.thread().own_streams[context];
    if (!own) {
      const auto stream = std::make_shared<Stream>();
      stream->id = new_id();
      stream->context = context;
      own = state.streams.add(stream);
    }
    handle = own;
  }
  return state.streams.get(handle);
}

bool is_capturing(Driver &state, CUstream handle) {
  const auto stream = find_stream(state, handle);
  return stream && stream->capture;
}

void submit(Driver &state, CUstream handle, Work work) {
  const auto stream = find_stream(state, handle);
  if (!stream) {
    enter_default_stream(state);
    work();
  } else if (!stream->capture) {
    stream->queue.push_back(std::move(work));
    if (stream->queue.size() > max_queued) {
      stream->run_until(stream->started + 1);
    }
  } else if (stream->capture->is_invalid) {
    fail(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error has spoiled the stream's capture");
  } else {
    stream->capture->graph.nodes.push_back(std::move(work));
    stream->capture->progress[stream->id] = ++stream->captured[stream->id];
  }
}

void record(Driver &state, Event &event, CUstream handle) {
  const auto stream = find_stream(state, handle);
  if (event.context != (stream ? stream->context : state.context().id)) {
    fail(CUDA_ERROR_INVALID_HANDLE, "the event and the stream belong to different contexts");
  }
  if (stream) {
    event = {event.context, stream, stream->submitted(), stream->capture, stream->captured};
  } else {
    enter_default_stream(state);
    event = {event.context, nullptr, 0, nullptr, {}};
  }
}

void finish_all_streams(Driver &state) {
  for (const auto &[handle, stream] : state.streams.objects) {
    stream->finish();
  }
}

void finish_context(Driver &state, uint64_t context) {
  // The newest stream goes first, since a program that forgot a dependency expects the opposite.
  std::for_each(state.streams.objects.rbegin(), state.streams.objects.rend(), [&](const auto &entry) {
    if (entry.second->context == context) {
      entry.second->finish();
    }
  });
}

void invalidate(Capture &capture, CUresult code, const char *what) {
  capture.is_invalid = true;
  fail(code, what, " is not allowed while a stream is being captured");
}

void refuse_during_capture(Driver &state, const char *what) {
  const ThreadState &thread = state.thread();
  for (const auto &[handle, stream] : state.streams.objects) {
    const Capture *capture = stream->capture.get();
    if (!capture || capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED ||
        thread.capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED) {
      continue;
    }
    if (capture->thread == &thread ||
        (capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL && thread.capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL)) {
      invalidate(*stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, what);
    }
  }
}

} // namespace sylvite::sim
