#include "schedules/worker.h"

#include <csignal>
#include <cstring>
#include <ctime>
#include <system_error>
#include <utility>
#include <vector>

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "schedules/script.h"

namespace sylvite::fuzz {

namespace {

constexpr size_t longest_message = 1 << 16;

void send_message(int socket, const std::string &message) {
  send(socket, message.data(), std::min(message.size(), longest_message), MSG_NOSIGNAL);
}

/// Empty once the other side has gone.
std::string receive_message(int socket) {
  std::string message(longest_message, '\0');
  message.resize(std::max<ssize_t>(recv(socket, message.data(), message.size(), 0), 0));
  return message;
}

/// An sm_90 runs the code of all earlier generations.
std::string generation_for(const std::string &script) {
  const std::string mark = "cuda_capability_1";
  const size_t start = script.find(mark);
  return start == std::string::npos ? "90" : script.substr(start + mark.size() - 1, 3);
}

time_t cpu_seconds(pid_t process) {
  clockid_t clock = 0;
  timespec time{};
  return clock_getcpuclockid(process, &clock) == 0 && clock_gettime(clock, &time) == 0 ? time.tv_sec : 0;
}

} // namespace

void Worker::start() {
  int sockets[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) != 0) {
    throw std::system_error(errno, std::generic_category(), "socketpair");
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, sockets[1], STDIN_FILENO);
  // Random schedules draw many warnings.
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  std::string program = "/proc/self/exe", argument = flag;
  char *arguments[] = {program.data(), argument.data(), nullptr};
  const int error = posix_spawn(&process_, program.c_str(), &actions, nullptr, arguments, environ);
  posix_spawn_file_actions_destroy(&actions);
  close(sockets[1]);
  socket_ = sockets[0];
  if (error != 0) {
    throw std::system_error(error, std::generic_category(), "posix_spawn");
  }
}

int Worker::stop() {
  int status = 0;
  if (process_ != 0) {
    kill(process_, SIGKILL);
    waitpid(std::exchange(process_, 0), &status, 0);
    close(socket_);
  }
  return status;
}

Outcome Worker::run(const std::string &script) {
  if (const std::string generation = generation_for(script); std::exchange(generation_, generation) != generation) {
    stop();
  }
  if (process_ == 0) {
    start();
  }
  send_message(socket_, script + '\n');
  // On a busy machine only the time that it has run counts, unless it is blocked for good.
  const time_t start = cpu_seconds(process_);
  pollfd reply{socket_, POLLIN, 0};
  for (int waited = 1; poll(&reply, 1, 1000) == 0; waited++) {
    if (cpu_seconds(process_) - start > patience_seconds_ || waited > 10 * patience_seconds_) {
      stop();
      return {Outcome::Kind::Failed, concat("Hang: no result after ", waited, " seconds")};
    }
  }
  const std::string message = receive_message(socket_);
  if (message.empty()) {
    const int status = stop();
    return {Outcome::Kind::Failed, WIFSIGNALED(status) ? concat("Crash: ", strsignal(WTERMSIG(status)))
                                                       : concat("Crash: exit status ", WEXITSTATUS(status))};
  }
  Outcome outcome{static_cast<Outcome::Kind>(message[0]), message.substr(1)};
  // A fault may have spoiled the heap or the CUDA context.
  if (outcome.kind == Outcome::Kind::Failed && !outcome.message.starts_with("Wrong answer")) {
    stop();
  }
  return outcome;
}

int Worker::serve() {
  for (std::string script; !(script = receive_message(STDIN_FILENO)).empty();) {
    setenv("SYLVITE_SIM_CAPABILITY", generation_for(script).c_str(), 1);
    const Outcome outcome = run_script(script);
    send_message(STDIN_FILENO, static_cast<char>(outcome.kind) + outcome.message);
  }
  return 0;
}

} // namespace sylvite::fuzz
