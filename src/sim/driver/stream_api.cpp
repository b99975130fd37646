// The Driver API's streams and events.
#include "sim/driver/driver.h"

#include <algorithm>
#include <utility>

using namespace sylvite::sim;

namespace {

void synchronize(Driver &state, CUstream handle) {
  const auto stream = find_stream(state, handle);
  if (!stream) {
    submit(state, handle, [] {});
  } else if (stream->capture) {
    invalidate(*stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "waiting for the stream");
  } else {
    stream->finish();
  }
}

void synchronize(const Event &event) {
  if (event.capture) {
    event.capture->is_invalid = true;
    fail(CUDA_ERROR_CAPTURED_EVENT, "the event was recorded during a capture, so the host cannot wait for it");
  }
  if (event.stream) {
    event.stream->run_until(event.position);
  }
}

/// Waiting for a captured event draws a stream into that capture.
void join_capture(Stream *stream, const Event &event) {
  if (event.capture->has_ended) {
    fail(CUDA_ERROR_INVALID_VALUE, "the event was recorded during a capture that has ended");
  }
  if (!stream) {
    invalidate(*event.capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "using the default stream");
  }
  if (stream->capture && stream->capture != event.capture) {
    invalidate(*stream->capture, CUDA_ERROR_STREAM_CAPTURE_MERGE, "waiting for another capture");
  }
  stream->capture = event.capture;
  for (const auto &[id, count] : event.captured) {
    stream->captured[id] = std::max(stream->captured[id], count);
  }
}

} // namespace

CUresult cuStreamCreate(CUstream *handle, unsigned flags) {
  return api([&](Driver &state) {
    if ((flags & ~CU_STREAM_NON_BLOCKING) != 0) {
      fail(CUDA_ERROR_INVALID_VALUE, "unknown stream flags ", flags);
    }
    const auto stream = std::make_shared<Stream>();
    stream->id = new_id();
    stream->context = state.context().id;
    stream->flags = flags;
    CUstream &result = required(handle);
    // As the driver does, though the stream that had this handle may still have work to do.
    result = state.destroyed_stream ? std::exchange(state.destroyed_stream, nullptr) : state.streams.add(stream);
    state.streams.objects[result] = stream;
  });
}

CUresult cuStreamDestroy(CUstream handle) {
  return api([&](Driver &state) {
    const auto stream = state.streams.get(handle);
    if (const auto earlier = state.streams.objects.find(state.draining_stream);
        earlier != state.streams.objects.end()) {
      earlier->second->finish();
      state.streams.objects.erase(earlier);
    }
    state.streams.remove(handle);
    stream->capture = nullptr;
    state.draining_stream = state.streams.add(stream);
    state.destroyed_stream = handle;
  });
}

CUresult cuStreamSynchronize(CUstream handle) {
  return api([&](Driver &state) { synchronize(state, handle); });
}

CUresult cuStreamQuery(CUstream handle) {
  return cuStreamSynchronize(handle);
}

CUresult cuStreamGetId(CUstream handle, unsigned long long *id) {
  return api([&](Driver &state) {
    const auto stream = find_stream(state, handle);
    if (stream && stream->capture) {
      invalidate(*stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "cuStreamGetId");
    }
    required(id) = stream ? stream->id : state.context().default_stream_id;
  });
}

CUresult cuStreamGetFlags(CUstream handle, unsigned *flags) {
  return api([&](Driver &state) {
    const auto stream = find_stream(state, handle);
    required(flags) = stream ? stream->flags : 0;
  });
}

CUresult cuStreamGetCtx(CUstream handle, CUcontext *context) {
  return api([&](Driver &state) {
    const auto stream = find_stream(state, handle);
    for (const auto &[candidate, object] : state.contexts.objects) {
      if (object->id == (stream ? stream->context : state.context().id)) {
        required(context) = candidate;
      }
    }
  });
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent event_handle, unsigned flags) {
  return api([&](Driver &state) {
    if (flags != 0) {
      fail(CUDA_ERROR_NOT_SUPPORTED, "the simulator has no external event waits");
    }
    const Event event = *state.events.get(event_handle);
    const auto stream = find_stream(state, handle);
    if (event.capture) {
      join_capture(stream.get(), event);
    } else if (!stream || !stream->capture) {
      submit(state, handle, [event] { synchronize(event); });
    } else if (event.stream) {
      invalidate(*stream->capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION, "waiting for work outside the capture");
    }
  });
}

CUresult cuLaunchHostFunc(CUstream handle, CUhostFn function, void *data) {
  return api([&](Driver &state) {
    required(function);
    submit(state, handle, [function, data] { function(data); });
  });
}

CUresult cuEventCreate(CUevent *handle, unsigned flags) {
  return api([&](Driver &state) {
    if ((flags & ~(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING)) != 0) {
      fail(CUDA_ERROR_NOT_SUPPORTED, "the simulator does not have the event flags ", flags);
    }
    const auto event = std::make_shared<Event>();
    event->context = state.context().id;
    CUevent &result = required(handle);
    result = state.events.add(event);
  });
}

CUresult cuEventDestroy(CUevent handle) {
  return api([&](Driver &state) { state.events.remove(handle); });
}

CUresult cuEventRecord(CUevent handle, CUstream stream) {
  return cuEventRecordWithFlags(handle, stream, CU_EVENT_RECORD_DEFAULT);
}

CUresult cuEventRecordWithFlags(CUevent handle, CUstream stream, unsigned flags) {
  return api([&](Driver &state) {
    const auto event = state.events.get(handle);
    if (flags == CU_EVENT_RECORD_DEFAULT) {
      record(state, *event, stream);
    } else if (flags == CU_EVENT_RECORD_EXTERNAL && is_capturing(state, stream)) {
      submit(state, stream, [] {});
      find_stream(state, stream)->capture->graph.events.push_back(event);
    } else {
      fail(CUDA_ERROR_INVALID_VALUE, "the only flag for recording an event is CU_EVENT_RECORD_EXTERNAL, under capture");
    }
  });
}

CUresult cuEventSynchronize(CUevent handle) {
  return api([&](Driver &state) { synchronize(*state.events.get(handle)); });
}

CUresult cuEventQuery(CUevent handle) {
  return cuEventSynchronize(handle);
}

CUresult cuEventElapsedTime(float * /*milliseconds*/, CUevent /*start*/, CUevent /*end*/) {
  return api([](Driver &) { fail(CUDA_ERROR_NOT_SUPPORTED, "the simulator reports no times"); });
}

SYLVITE_SIM_ALIAS(cuStreamSynchronize, _ptsz);
SYLVITE_SIM_ALIAS(cuStreamQuery, _ptsz);
SYLVITE_SIM_ALIAS(cuStreamGetId, _ptsz);
SYLVITE_SIM_ALIAS(cuStreamGetFlags, _ptsz);
SYLVITE_SIM_ALIAS(cuStreamGetCtx, _ptsz);
SYLVITE_SIM_ALIAS(cuStreamWaitEvent, _ptsz);
SYLVITE_SIM_ALIAS(cuLaunchHostFunc, _ptsz);
SYLVITE_SIM_ALIAS(cuEventRecord, _ptsz);
SYLVITE_SIM_ALIAS(cuEventRecordWithFlags, _ptsz);
