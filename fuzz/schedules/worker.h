// Runs scripts in a process of their own, so that a crash or a hang is an outcome like any other.
#pragma once

#include <sys/types.h>

#include "schedules/run_script.h"

namespace sylvite::fuzz {

class Worker {
public:
  /// A script that takes more CPU time than this has failed.
  explicit Worker(int patience_seconds) : patience_seconds_(patience_seconds) {}
  Worker(const Worker &) = delete;
  Worker &operator=(const Worker &) = delete;
  ~Worker() { stop(); }

  /// The process outlives a wrong answer, since shrinking one would otherwise spend its time starting processes.
  Outcome run(const std::string &script);
  /// The next script gets a new process. Returns the wait status of this one.
  int stop();

  /// The only argument of the process that a Worker starts, whose main must then call `serve`.
  static constexpr const char *flag = "--serve";
  static int serve();

private:
  void start();

  int patience_seconds_;
  pid_t process_ = 0;
  int socket_ = -1;
  /// Of the GPU that its process simulates.
  std::string generation_;
};

} // namespace sylvite::fuzz
