// The Driver API's stream capture, and the graphs that it makes.
#include "sim/driver/driver.h"

#include <utility>

using namespace sylvite::sim;

namespace {

const Capture *capture_of(Driver &state, CUstream handle) {
  if (const auto stream = find_stream(state, handle)) {
    return stream->capture.get();
  }
  for (const auto &[other_handle, other] : state.streams.objects) {
    if (other->capture && other->context == state.context().id && (other->flags & CU_STREAM_NON_BLOCKING) == 0) {
      fail(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "the default stream is unusable while a blocking stream is captured");
    }
  }
  return nullptr;
}

CUstreamCaptureStatus status_of(const Capture *capture) {
  if (!capture) {
    return CU_STREAM_CAPTURE_STATUS_NONE;
  }
  return capture->is_invalid ? CU_STREAM_CAPTURE_STATUS_INVALIDATED : CU_STREAM_CAPTURE_STATUS_ACTIVE;
}

} // namespace

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
  return api([&](Driver &state) {
    const auto stream = find_stream(state, handle);
    if (!stream) {
      fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the default stream cannot be captured");
    }
    if (stream->capture) {
      fail(CUDA_ERROR_ILLEGAL_STATE, "the stream is already being captured");
    }
    stream->capture = std::make_shared<Capture>();
    stream->capture->id = new_id();
    stream->capture->origin = stream->id;
    stream->capture->thread = &state.thread();
    stream->capture->mode = mode;
  });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph *graph) {
  return api([&](Driver &state) {
    required(graph) = nullptr;
    const auto stream = find_stream(state, handle);
    if (!stream || !stream->capture) {
      fail(CUDA_ERROR_ILLEGAL_STATE, "the stream is not being captured");
    }
    const std::shared_ptr<Capture> capture = stream->capture;
    if (capture->origin != stream->id) {
      fail(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "the capture began on another stream");
    }
    if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED && capture->thread != &state.thread()) {
      fail(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "the capture began on another thread");
    }
    const bool is_joined = stream->captured == capture->progress;
    capture->has_ended = true;
    for (const auto &[other_handle, other] : state.streams.objects) {
      if (other->capture == capture) {
        other->capture.reset();
        other->captured.clear();
      }
    }
    auto nodes = std::make_shared<Graph>(std::move(capture->graph));
    if (capture->is_invalid) {
      fail(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error has spoiled the stream's capture");
    }
    if (!is_joined) {
      fail(CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "the capture forked to a stream that it never waited for");
    }
    *graph = state.graphs.add(std::move(nodes));
  });
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus *status) {
  return api([&](Driver &state) { required(status) = status_of(capture_of(state, handle)); }, Call::Query);
}

CUresult cuStreamGetCaptureInfo(CUstream handle, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph,
                                const CUgraphNode **dependencies, const CUgraphEdgeData **edges, size_t *count) {
  return api([&](Driver &state) {
    const Capture *capture = capture_of(state, handle);
    required(status) = status_of(capture);
    if (capture && (graph || dependencies || edges || count)) {
      fail(CUDA_ERROR_NOT_SUPPORTED, "the simulator cannot show the nodes of a graph");
    }
    if (capture && id) {
      *id = capture->id;
    }
  });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  return api([&](Driver &state) { std::swap(required(mode), state.thread().capture_mode); }, Call::Cleanup);
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count) {
  return api([&](Driver &state) {
    if (nodes) {
      fail(CUDA_ERROR_NOT_SUPPORTED, "the simulator can count the nodes of a graph, but cannot show them");
    }
    required(count) = state.graphs.get(graph)->nodes.size();
  });
}

CUresult cuGraphInstantiate(CUgraphExec *executable, CUgraph graph, unsigned long long flags) {
  return api([&](Driver &state) {
    if ((flags & ~uint64_t{CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH}) != 0) {
      fail(CUDA_ERROR_NOT_SUPPORTED, "the simulator does not have the instantiation flags ", flags);
    }
    CUgraphExec &result = required(executable);
    result = state.executable_graphs.add(state.graphs.get(graph));
  });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return api([&](Driver &state) {
    const auto graph = state.executable_graphs.get(executable);
    submit(state, stream, [graph] {
      for (const Work &node : graph->nodes) {
        node();
      }
    });
    for (const auto &event : graph->events) {
      record(state, *event, stream);
    }
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return api([&](Driver &state) { state.graphs.remove(graph); });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return api([&](Driver &state) { state.executable_graphs.remove(executable); });
}

SYLVITE_SIM_ALIAS(cuStreamBeginCapture_v2, _ptsz);
SYLVITE_SIM_ALIAS(cuStreamEndCapture, _ptsz);
SYLVITE_SIM_ALIAS(cuStreamIsCapturing, _ptsz);
SYLVITE_SIM_ALIAS(cuGraphLaunch, _ptsz);
SYLVITE_SIM_ALIAS(cuStreamGetCaptureInfo_v3, _ptsz);
