#include "support/ptxas.h"

#include "tables/older_ptx.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <vector>

namespace sylvite::test {
namespace {

class TemporaryFile {
public:
  TemporaryFile() {
    const char *folder = std::getenv("TMPDIR");
    path_ = std::string(folder ? folder : "/tmp") + "/sylvite-ptxas-XXXXXX";
    const int descriptor = mkstemp(path_.data());
    if (descriptor < 0) {
      throw std::runtime_error("Cannot create " + path_ + ": " + std::strerror(errno));
    }
    close(descriptor);
  }
  TemporaryFile(const TemporaryFile &) = delete;
  TemporaryFile &operator=(const TemporaryFile &) = delete;
  ~TemporaryFile() { unlink(path_.c_str()); }

  const std::string &path() const { return path_; }

private:
  std::string path_;
};

std::string find_ptxas() {
  if (const char *chosen = std::getenv("SYLVITE_PTXAS")) {
    return chosen;
  }
  return access(SYLVITE_CONFIGURED_PTXAS, X_OK) == 0 ? SYLVITE_CONFIGURED_PTXAS : "ptxas";
}

std::string declared_target(const std::string &ptx) {
  std::istringstream words(ptx);
  for (std::string word; words >> word;) {
    if (word == ".target" && words >> word) {
      return word.substr(0, word.find(','));
    }
  }
  throw std::runtime_error("The PTX has no .target line.");
}

// Runs a program with both of its output streams sent to a file, and says whether it succeeded.
bool run(std::vector<std::string> command, const std::string &log_path) {
  std::vector<char *> arguments(command.size() + 1, nullptr);
  std::transform(command.begin(), command.end(), arguments.begin(), [](std::string &word) { return word.data(); });
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log_path.c_str(), O_WRONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    throw std::runtime_error("Cannot run " + command[0] + ": " + std::strerror(error) +
                             ". Set SYLVITE_PTXAS to the path of ptxas.");
  }
  int status = 0;
  return waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

// The number just before `unit` in a line such as "Used 24 registers", or 0.
int number_before(const std::string &line, const char *unit) {
  const size_t end = line.find(unit);
  if (end == std::string::npos || end == 0) {
    return 0;
  }
  const size_t begin = line.find_last_not_of("0123456789", end - 1) + 1;
  return begin == end ? 0 : std::stoi(line.substr(begin, end - begin));
}

bool is_note(const std::string &line) {
  const bool is_statistic = line.starts_with("ptxas info") || line.find("bytes stack frame") != std::string::npos;
  return !line.empty() &&
         (!is_statistic || line.find("(C7") != std::string::npos || line.find("Performance Loss") != std::string::npos);
}

Assembly assemble_with(const std::string &ptxas, const std::string &ptx, const std::string &gpu) {
  const TemporaryFile source;
  const TemporaryFile cubin;
  const TemporaryFile log;
  std::ofstream(source.path()) << ptx;

  Assembly assembly;
  assembly.ok = run({ptxas, "--verbose", "--gpu-name", gpu, "-o", cubin.path(), source.path()}, log.path());

  std::ifstream lines(log.path());
  for (std::string line; std::getline(lines, line);) {
    assembly.log += line + '\n';
    if (is_note(line)) {
      assembly.notes += line + '\n';
      continue;
    }
    const int spilled = number_before(line, " bytes spill stores") + number_before(line, " bytes spill loads");
    assembly.registers = std::max(assembly.registers, number_before(line, " registers"));
    assembly.spill_bytes = std::max(assembly.spill_bytes, spilled);
    assembly.stack_bytes = std::max(assembly.stack_bytes, number_before(line, " bytes stack frame"));
  }
  return assembly;
}

} // namespace

Assembly assemble_ptx(const std::string &ptx, const std::string &architecture) {
  const std::string gpu = architecture.empty() ? declared_target(ptx) : architecture;
  Assembly assembly = assemble_with(find_ptxas(), ptx, gpu);
  const char *oldest = std::getenv("SYLVITE_OLDEST_PTXAS");
  // Later GPUs need a later driver in any case.
  constexpr int last_gpu_of_cuda_12_0 = 90;
  if (assembly.ok && oldest != nullptr && std::stoi(gpu.substr(std::strlen("sm_"))) <= last_gpu_of_cuda_12_0) {
    if (const Assembly old = assemble_with(oldest, as_ptx_8_0(ptx), gpu); !old.ok) {
      assembly.ok = false;
      assembly.notes = assembly.log = "The oldest supported ptxas refuses this PTX:\n" + old.log;
    }
  }
  return assembly;
}

} // namespace sylvite::test
