// The methods of Pipeline that compile it to text.
#include <fstream>

#include "compile/compile.h"
#include "compile/targets.h"
#include "ir/support.h"
#include "lang/snapshot.h"

namespace sylvite {

namespace {

std::string as_html(const std::string &text) {
  std::string html = "<!DOCTYPE html>\n<meta charset=\"utf-8\">\n<title>Lowered statement</title>\n<pre>";
  for (char c : text) {
    html += c == '<' ? "&lt;" : c == '>' ? "&gt;" : c == '&' ? "&amp;" : std::string(1, c);
  }
  return html + "</pre>\n";
}

} // namespace

std::string Pipeline::compile_to_ptx(const Target &requested) const {
  Target target = ir::or_environment(requested);
  if (!target.has_feature(Target::CUDA)) {
    ir::user_error("compile_to_ptx needs a target with CUDA, not ", target.to_string(),
                   ". Try Target(\"host-cuda-cuda_capability_80\").");
  }
  return ir::compile(ir::snapshot(*this).program, target, {.make_object = false}).ptx;
}

std::string Pipeline::lowered_stmt(const Target &target) const {
  return ir::compile_to_text(ir::snapshot(*this).program, ir::or_environment(target));
}

void Pipeline::compile_to_lowered_stmt(const std::string &filename, const std::vector<Argument> &arguments,
                                       StmtOutputFormat format, const Target &target) {
  ir::Snapshot source = ir::snapshot(*this, arguments.empty() ? nullptr : &arguments);
  std::string text = ir::compile_to_text(std::move(source.program), ir::or_environment(target));
  if (!(std::ofstream(filename) << (format == HTML ? as_html(text) : text) << std::flush)) {
    ir::user_error("The file ", filename, " cannot be written.");
  }
}

} // namespace sylvite
