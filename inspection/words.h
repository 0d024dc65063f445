#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json.hpp>

#include "executable/entry.pb.h"
#include "graph/shape_rules.h"

// How things are written for users, the same in every report.

namespace tarry::inspection {

using Json = nlohmann::ordered_json;

/// f32[128,784]
std::string type_text(const graph::Type& type);
/// 512 B, 3.2 MB
std::string bytes_text(int64_t bytes);
/// 1.52 s, 4.1 ms
std::string seconds_text(double seconds);
/// 3.2 GFLOP, 612 TFLOP
std::string flops_text(double flops);
/// "1 alias", "3 aliases"
std::string count_text(int64_t count, std::string_view one, std::string_view many);
/// item() at train.cc:12
std::string cut_text(const proto::Cut& cut);
/// The start of a hash, which is as much as a command needs.
std::string short_hash(std::string_view hash);

/// A user's name as valid UTF-8, with nothing in it that a terminal would obey.
std::string printable(std::string_view name);
/// The name of an input, or nothing.
std::string input_name(const proto::Origin& origin, size_t input);
/// "input 3", "input 3 (head.weight)"
std::string input_text(const proto::Origin& origin, size_t input);
/// Why an input has that verdict.
std::string reason_for(const std::string& verdict);

/// What a kernel does, or a matmul's sizes, or a copy's.
std::string step_text(const proto::Executable& executable, int step);

using Row = std::vector<std::string>;
/// In aligned columns, each line after `indent`.
std::string table_text(const std::vector<Row>& rows, std::string_view indent = "");

std::string json_text(const Json& json);

}  // namespace tarry::inspection
