#include "inspection/words.h"

#include <algorithm>
#include <map>

#include <llvm/Support/JSON.h>

#include "executable/custom_call.h"
#include "graph/fail.h"
#include "graph/rounded_call.h"

namespace tarry::inspection {
namespace {

constexpr size_t kShortHashDigits = 8;

std::string sizes_text(const auto& sizes) { return fmt::format("[{}]", fmt::join(sizes, ",")); }

/// Any call but a matmul. Its operands with no axes are only numbers, and are left out.
std::string other_call_text(const graph::Call& call) {
  const auto list = [](const std::vector<graph::Call::Buffer>& buffers) {
    std::vector<std::string> texts;
    for (const graph::Call::Buffer& each : buffers) {
      if (each.layout.rank() > 0) texts.push_back(sizes_text(each.layout.sizes));
    }
    return fmt::to_string(fmt::join(texts, " and "));
  };
  std::string text =
      fmt::format("{} of {} to {}", call.name, list(call.operands), list(call.results));
  if (!call.operands.empty() && call.operands[0].dtype != kFloat32)
    text += fmt::format(", in {}", call.operands[0].dtype);
  for (const graph::NamedAttribute& each : call.attributes) {
    if (each.value == graph::NamedAttribute::Value(true)) text += ", " + each.name;
  }
  return printable(text);
}

std::string call_text(const graph::Call& call) {
  if (graph::op_named(call.name) != graph::Op::Matmul) return other_call_text(call);
  const Dtype dtype = call.operands[0].dtype;
  return fmt::format(
      "matmul {} by {}{}{}{}{}{}", sizes_text(call.operands[0].layout.sizes),
      sizes_text(call.operands[1].layout.sizes),
      dtype != kFloat32 ? fmt::format(", in {}", dtype) : "",
      call.results[0].dtype != dtype ? fmt::format(" to {}", call.results[0].dtype) : "",
      call.results[0].is_tied ? ", added in place" : "",
      call.operands.size() > 2 ? ", plus a bias" : "",
      call.get<graph::Precision>().tf32 ? ", in TF32" : "");
}

}  // namespace

std::string type_text(const graph::Type& type) {
  return fmt::format("{}{}", graph::info(type.dtype).short_name, sizes_text(type.sizes));
}

std::string bytes_text(int64_t bytes) {
  if (bytes < 1000) return fmt::format("{} B", bytes);
  auto amount = static_cast<double>(bytes) / 1000;
  for (const char* unit : {"kB", "MB", "GB"}) {
    if (amount < 999.95) return fmt::format("{:.1f} {}", amount, unit);
    amount /= 1000;
  }
  return fmt::format("{:.1f} TB", amount);
}

std::string seconds_text(double seconds) {
  if (seconds >= 1) return fmt::format("{:.2f} s", seconds);
  return seconds >= 1e-3 ? fmt::format("{:.1f} ms", 1e3 * seconds)
                         : fmt::format("{:.1f} us", 1e6 * seconds);
}

std::string flops_text(double flops) {
  for (const char* unit : {"FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP"}) {
    if (flops < 999.5) return fmt::format("{:.3g} {}", flops, unit);
    flops /= 1000;
  }
  return fmt::format("{:.2f} PFLOP", flops);
}

std::string count_text(int64_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

std::string cut_text(const proto::Cut& cut) {
  if (cut.file().empty()) return printable(cut.cause());
  return printable(fmt::format("{} at {}:{}", cut.cause(), cut.file(), cut.line()));
}

std::string short_hash(std::string_view hash) {
  return std::string(hash.substr(0, kShortHashDigits));
}

std::string printable(std::string_view name) {
  std::string text = llvm::json::isUTF8(name) ? std::string(name) : llvm::json::fixUTF8(name);
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c == 0x7F; }, '?');
  return text;
}

std::string input_name(const proto::Origin& origin, size_t input) {
  const auto number = static_cast<int>(input);
  return number < origin.input_names_size() ? printable(origin.input_names(number)) : "";
}

std::string input_text(const proto::Origin& origin, size_t input) {
  const std::string name = input_name(origin, input);
  return name.empty() ? fmt::format("input {}", input) : fmt::format("input {} ({})", input, name);
}

std::string reason_for(const std::string& verdict) {
  static const std::map<std::string, std::string> reasons = {
      {"donated_to_itself", "it holds its own next value"},
      {"donated_by_data_flow", "it holds an output that is computed from it"},
      {"donated_by_size", "it holds an unrelated output of its size"},
      {"still_reachable", "a tensor, a view or a saved activation still holds it"},
      {"donation_off", "donation is off (TARRY_DONATE=0)"},
      {"no_output_left", "no output of its size is left to take it"},
      {"would_need_copy", "it is still read after the output of its size is written"},
  };
  const auto found = reasons.find(verdict);
  return found != reasons.end() ? found->second : printable(verdict);
}

std::string step_text(const proto::Executable& executable, int step) {
  const proto::Executable::Step& which = executable.steps(step);
  if (which.has_call()) return call_text(graph::as_computed(call_of(which.call())));
  if (which.has_collective()) {
    const auto& call = which.collective();
    return printable(fmt::format("start {} of {}[{}]", call.op(), call.dtype(), call.count()));
  }
  if (which.has_await()) return fmt::format("wait for collective {}", which.await().collective());
  if (which.has_copy()) return "copy " + bytes_text(which.copy().bytes());
  const proto::Executable::Kernel& kernel =
      executable.kernels(static_cast<int>(which.launch().kernel()));
  return fmt::format("kernel {} over {}: {}", short_hash(kernel.hash()),
                     sizes_text(which.launch().extents()), kernel.ops());
}

std::string table_text(const std::vector<Row>& rows, std::string_view indent) {
  std::vector<size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const Row& row : rows) {
    std::string line(indent);
    for (size_t i = 0; i < row.size(); ++i) {
      if (widths[i] > 0) line += fmt::format("{:{}}  ", row[i], widths[i]);
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

std::string json_text(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace tarry::inspection
