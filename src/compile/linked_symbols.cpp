#include "compile/linked_symbols.h"

#include <algorithm>

#include <llvm/ADT/StringExtras.h>
#include <llvm/Object/ObjectFile.h>

#include "codegen/link_bitcode.h"
#include "compile/quiet_call.h"
#include "ir/support.h"
#include "runtime/linkage.h"

namespace sylvite::ir {

namespace {

using llvm::StringRef;
using Tokens = llvm::ArrayRef<StringRef>;

/// Words, and single marks. An instruction such as `ld.const.u32` is one word.
std::vector<StringRef> ptx_tokens(StringRef text) {
  auto is_word = [](char c) { return llvm::isAlnum(c) || c == '_' || c == '$' || c == '.' || c == '%'; };
  std::vector<StringRef> tokens;
  while (!(text = text.ltrim()).empty()) {
    if (text.starts_with("//")) {
      text = text.split('\n').second;
    } else if (text.consume_front("/*")) {
      text = text.split("*/").second;
    } else if (text.consume_front("\"")) {
      text = text.split('"').second;
    } else {
      tokens.push_back(is_word(text[0]) ? text.take_while(is_word) : text.take_front());
      text = text.drop_front(tokens.back().size());
    }
  }
  return tokens;
}

/// Takes what follows `.const`, up to the semicolon.
void scan_constants(Tokens tokens, const std::string &origin, LinkedSymbols &symbols) {
  auto number = [](StringRef word) {
    uint32_t value = 0;
    return word.getAsInteger(0, value) ? 0 : int64_t{value};
  };
  int64_t bits = 0, lanes = 1, alignment = 0;
  for (; tokens.size() > 1 && tokens[0].starts_with("."); tokens = tokens.drop_front()) {
    if (tokens[0] == ".align") {
      tokens = tokens.drop_front();
      alignment = number(tokens[0]);
    } else {
      (tokens[0].starts_with(".v") ? lanes : bits) =
          number(tokens[0].drop_until(llvm::isDigit).take_while(llvm::isDigit));
    }
  }
  const int64_t element = std::min<int64_t>(bits / 8, 16) * std::min<int64_t>(lanes, 8);
  while (!tokens.empty() && element > 0) {
    // One name with its dimensions and initializer, up to a comma outside braces.
    int64_t count = 1, items = 1;
    bool is_open = false;
    size_t end = 1;
    for (int depth = 0; end < tokens.size() && (depth > 0 || tokens[end] != ","); end++) {
      depth += static_cast<int>(tokens[end] == "{") - static_cast<int>(tokens[end] == "}");
      items += static_cast<int>(depth == 1 && tokens[end] == ",");
      if (tokens[end - 1] == "[") {
        is_open = is_open || tokens[end] == "]";
        count = std::min<int64_t>(count * (tokens[end] == "]" ? 1 : number(tokens[end])), INT32_MAX);
      }
    }
    symbols.constants.push_back({tokens[0].str(), origin, element * count * (is_open ? items : 1),
                                 static_cast<int>(std::min(std::max(alignment, element), constant_bank_bytes))});
    tokens = tokens.drop_front(std::min(end + 1, tokens.size()));
  }
}

void scan_ptx(const DeviceCode &code, LinkedSymbols &symbols) {
  const std::vector<StringRef> all = ptx_tokens(code.bytes());
  const size_t first = symbols.constants.size();
  for (size_t i = 1; i + 1 < all.size(); i++) {
    const Tokens rest = Tokens(all).drop_front(i + 1);
    if (all[i] == ".const" && all[i - 1] != ".extern" && all[i - 1] != ".ptr") {
      scan_constants(rest.take_until([](StringRef token) { return token == ";"; }), code.name(), symbols);
    } else if (all[i] == ".func" && (all[i - 1] == ".visible" || all[i - 1] == ".weak")) {
      const Tokens named = rest[0] == "(" ? rest.drop_until([](StringRef token) { return token == ")"; }) : rest;
      if (const size_t place = rest[0] == "(" ? 1 : 0; place < named.size()) {
        symbols.functions.insert(named[place].str());
      }
    }
  }
  // A unit starts at a multiple of its widest alignment.
  for (size_t i = first; i < symbols.constants.size(); i++) {
    symbols.constants[first].alignment = std::max(symbols.constants[first].alignment, symbols.constants[i].alignment);
  }
}

void scan_cubin(StringRef bytes, const std::string &origin, LinkedSymbols &symbols) {
  auto checked = [&](auto result) {
    if (!result) {
      user_error("The cubin ", origin, " is damaged: ", llvm::toString(result.takeError()), ".");
    }
    return std::move(*result);
  };
  const auto file = checked(llvm::object::ObjectFile::createELFObjectFile({bytes, origin}));
  for (const llvm::object::SectionRef &section : file->sections()) {
    if (checked(section.getName()) == ".nv.constant3") {
      symbols.constants.push_back({"the constants", origin,
                                   static_cast<int64_t>(std::min<uint64_t>(section.getSize(), INT32_MAX)),
                                   static_cast<int>(std::min<uint64_t>(section.getAlignment().value(), 65536))});
    }
  }
  for (const llvm::object::SymbolRef &symbol : file->symbols()) {
    if ((checked(symbol.getFlags()) & llvm::object::SymbolRef::SF_Undefined) == 0) {
      symbols.functions.insert(checked(symbol.getName()).str());
    }
  }
}

} // namespace

LinkedSymbols scan_linked_code(const std::vector<DeviceCode> &linked) {
  LinkedSymbols symbols;
  for (const DeviceCode &code : linked) {
    if (code.kind() == DeviceCode::Kind::PTX) {
      scan_ptx(code, symbols);
    } else if (code.kind() == DeviceCode::Kind::Cubin) {
      scan_cubin(code.bytes(), code.name(), symbols);
    } else if (code.kind() != DeviceCode::Kind::Bitcode) {
      symbols.opaque_inputs.push_back(code.name());
    }
  }
  // Bitcode becomes part of the pipeline's own unit, which comes after the others.
  for (const DeviceCode &code : linked) {
    if (code.kind() == DeviceCode::Kind::Bitcode) {
      std::ranges::move(constants_of_bitcode(code), std::back_inserter(symbols.constants));
    }
  }
  return symbols;
}

int64_t constant_bytes_when_linked(const Code &code, const std::vector<DeviceCode> &linked) {
  std::vector<sylvite_rt_link_input> inputs;
  for (const DeviceCode &input : linked) {
    if (input.kind() != DeviceCode::Kind::Bitcode) {
      inputs.push_back({input.name().c_str(), input.bytes().c_str(), static_cast<int64_t>(input.bytes().size()),
                        static_cast<int64_t>(input.kind())});
    }
  }
  const sylvite_rt_linkage linkage{inputs.data(), static_cast<int64_t>(inputs.size()), nullptr, 0, nullptr, 0,
                                   " nothing"};
  const sylvite_rt_ptx version{code.ptx.c_str(), code.capability, code.is_for_one_generation ? 1 : 0};
  const sylvite_rt_module module{&version, nullptr, 1, 0, nullptr, &linkage};
  std::string image;
  auto keep = [](void *kept, const char *bytes, size_t size) { static_cast<std::string *>(kept)->assign(bytes, size); };
  if (!quiet_call([&](sylvite_rt_call *call) { return sylvite_rt_inspect_linked(call, &module, keep, &image); })) {
    user_error(sylvite_last_error());
  }
  LinkedSymbols symbols;
  scan_cubin(image, "that the driver linked", symbols);
  return symbols.constants.empty() ? 0 : symbols.constants[0].bytes;
}

} // namespace sylvite::ir
